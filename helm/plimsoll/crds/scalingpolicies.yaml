apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: scalingpolicies.plimsoll.io
spec:
  group: plimsoll.io
  scope: Namespaced
  names: {kind: ScalingPolicy, plural: scalingpolicies, singular: scalingpolicy}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Valid, type: string, jsonPath: '.status.conditions[?(@.type=="Valid")].status'}
        - {name: Groups, type: integer, jsonPath: .status.groups}
        - {name: Drains, type: string, jsonPath: .status.drains}
        - {name: Minimum, type: integer, jsonPath: .status.minReplicas}
        - {name: Next change, type: string, jsonPath: .status.nextChange}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: When Plimsoll may drain the nodes of some groups and how fast, and what they must hold ready.
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              properties:
                groups:
                  description: Groups of this namespace. The default is all of them.
                  type: object
                  maxProperties: 1
                  properties:
                    names:
                      type: array
                      minItems: 1
                      items: {type: string, minLength: 1}
                    selector:
                      description: Selects by the labels of the MachineSet, MachineDeployment or MachinePool.
                      type: object
                      x-kubernetes-map-type: atomic
                      properties:
                        matchLabels:
                          type: object
                          additionalProperties: {type: string}
                        matchExpressions:
                          type: array
                          maxItems: 50
                          items:
                            type: object
                            required: [key, operator]
                            properties:
                              key: {type: string}
                              operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
                              values: {type: array, items: {type: string}}
                            x-kubernetes-validations:
                              - rule: "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)"
                                message: In and NotIn need values, and the other operators take none
                timeZone:
                  description: An IANA name, such as Europe/Berlin. The default is UTC.
                  type: string
                  maxLength: 64
                  x-kubernetes-validations:
                    - rule: "self != '' && self != 'Local' && timestamp('2026-01-01T00:00:00Z').getHours(self) >= 0 && !self.contains(':')"
                      message: must be an IANA name, such as Europe/Berlin
                schedules:
                  description: Each raises the minimum of each group for a time, never past its maximum or a limit.
                  type: array
                  maxItems: 50
                  items:
                    type: object
                    required: [minReplicas]
                    properties:
                      name: {type: string, maxLength: 63}
                      minReplicas: {type: integer, format: int32, minimum: 0}
                      days:
                        description: The days on which it starts. With neither days nor dates, it starts every day.
                        type: array
                        minItems: 1
                        maxItems: 7
                        items: {type: string, enum: [Mon, Tue, Wed, Thu, Fri, Sat, Sun]}
                      dates:
                        description: The dates on which it starts, such as "2027-11-26".
                        type: array
                        minItems: 1
                        maxItems: 100
                        items: {type: string, format: date, maxLength: 10}
                      from:
                        description: When it opens, such as "07:30". The default is "00:00".
                        type: string
                        maxLength: 5
                        pattern: '^([01]?[0-9]|2[0-3]):[0-5][0-9]$'
                      to:
                        description: When it closes. A time before from is on the next day. The default is "24:00".
                        type: string
                        maxLength: 5
                        pattern: '^(([01]?[0-9]|2[0-3]):[0-5][0-9]|24:00)$'
                    x-kubernetes-validations:
                      - rule: "!(has(self.days) && has(self.dates))"
                        message: give days or dates, and write two windows for both
                      - rule: "!has(self.to) || self.to != (has(self.from) ? self.from : '00:00')"
                        message: to equals from; leave both out for the whole day
                disruption:
                  description: Limits on the drains of live nodes that have pods to move, over all the groups together.
                  type: object
                  properties:
                    maxAtOnce:
                      description: A count, or a percentage of the ready nodes, rounded up.
                      x-kubernetes-int-or-string: true
                      minimum: 0
                      maximum: 100000
                      pattern: '^((100|[1-9]?[0-9])%|[0-9]{1,5})$'
                    maxPerHour: {type: integer, format: int32, minimum: 0, maximum: 1000}
                    never:
                      description: No drain starts inside any of these windows.
                      type: array
                      maxItems: 50
                      items:
                        type: object
                        properties:
                          days:
                            description: The days on which it starts. With neither days nor dates, it starts every day.
                            type: array
                            minItems: 1
                            maxItems: 7
                            items: {type: string, enum: [Mon, Tue, Wed, Thu, Fri, Sat, Sun]}
                          dates:
                            description: The dates on which it starts, such as "2027-11-26".
                            type: array
                            minItems: 1
                            maxItems: 100
                            items: {type: string, format: date, maxLength: 10}
                          from:
                            description: When it opens, such as "07:30". The default is "00:00".
                            type: string
                            maxLength: 5
                            pattern: '^([01]?[0-9]|2[0-3]):[0-5][0-9]$'
                          to:
                            description: When it closes. A time before from is on the next day. The default is "24:00".
                            type: string
                            maxLength: 5
                            pattern: '^(([01]?[0-9]|2[0-3]):[0-5][0-9]|24:00)$'
                        x-kubernetes-validations:
                          - rule: "!(has(self.days) && has(self.dates))"
                            message: give days or dates, and write two windows for both
                          - rule: "!has(self.to) || self.to != (has(self.from) ? self.from : '00:00')"
                            message: to equals from; leave both out for the whole day
                    only:
                      description: A drain starts only inside one of these windows.
                      type: array
                      minItems: 1
                      maxItems: 50
                      items:
                        type: object
                        properties:
                          days:
                            description: The days on which it starts. With neither days nor dates, it starts every day.
                            type: array
                            minItems: 1
                            maxItems: 7
                            items: {type: string, enum: [Mon, Tue, Wed, Thu, Fri, Sat, Sun]}
                          dates:
                            description: The dates on which it starts, such as "2027-11-26".
                            type: array
                            minItems: 1
                            maxItems: 100
                            items: {type: string, format: date, maxLength: 10}
                          from:
                            description: When it opens, such as "07:30". The default is "00:00".
                            type: string
                            maxLength: 5
                            pattern: '^([01]?[0-9]|2[0-3]):[0-5][0-9]$'
                          to:
                            description: When it closes. A time before from is on the next day. The default is "24:00".
                            type: string
                            maxLength: 5
                            pattern: '^(([01]?[0-9]|2[0-3]):[0-5][0-9]|24:00)$'
                        x-kubernetes-validations:
                          - rule: "!(has(self.days) && has(self.dates))"
                            message: give days or dates, and write two windows for both
                          - rule: "!has(self.to) || self.to != (has(self.from) ? self.from : '00:00')"
                            message: to equals from; leave both out for the whole day
                maxNodeAge:
                  description: An older node is replaced, buying first. A duration such as 720h; there is no unit for days.
                  type: string
                  maxLength: 40
                  pattern: '^([0-9]+(\.[0-9]+)?(h|m|s))+$'
                  x-kubernetes-validations:
                    - rule: "duration(self) > duration('0s')"
                      message: must be above zero
                replaceOutdated:
                  description: A Machine that is not as its group's template is replaced, buying first.
                  type: boolean
                keep:
                  description: Nodes with these labels are never removed.
                  type: object
                  minProperties: 1
                  x-kubernetes-map-type: atomic
                  properties:
                    matchLabels:
                      type: object
                      additionalProperties: {type: string}
                    matchExpressions:
                      type: array
                      maxItems: 50
                      items:
                        type: object
                        required: [key, operator]
                        properties:
                          key: {type: string}
                          operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
                          values: {type: array, items: {type: string}}
                        x-kubernetes-validations:
                          - rule: "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)"
                            message: In and NotIn need values, and the other operators take none
                maxSpotShare:
                  description: The most of these groups' cores that may be on spot machines, such as 50%.
                  type: string
                  pattern: '^(100|[1-9]?[0-9])%$'
            status:
              type: object
              properties:
                observedGeneration: {type: integer, format: int64}
                groups: {type: integer, description: How many groups it selects.}
                drains: {type: string, description: "Allowed or Forbidden, by this policy's windows and rate."}
                message: {type: string, description: Why they are forbidden.}
                drainsInLastHour: {type: integer}
                schedules: {type: array, items: {type: string}, description: The schedules that hold.}
                minReplicas: {type: integer, description: The highest of their minimums.}
                nextChange: {type: string, format: date-time, description: When drains or schedules next changes by itself.}
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      lastTransitionTime: {type: string, format: date-time}
