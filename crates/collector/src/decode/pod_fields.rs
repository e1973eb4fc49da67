//! The protobuf numbers of the fields that `convert` reads of pods and ReplicaSets. A field that is
//! missing here is missing from every listed object.

use super::protobuf::Fields;
use super::protobuf::Type::{
    self, Closed, Flag, Inline, List, Map, Message, Number, Quantity, Text, Time,
};

pub(crate) const POD: Fields = &[
    (1, "metadata", Message(METADATA)),
    (2, "spec", Message(SPEC)),
    (3, "status", Message(STATUS)),
];

pub(crate) const REPLICA_SET: Fields = &[
    (1, "metadata", Message(METADATA)),
    (
        2,
        "spec",
        Message(&[
            (1, "replicas", Number),
            (2, "selector", LABEL_SELECTOR),
            (3, "template", Message(&[(2, "spec", Message(SIZES))])),
        ]),
    ),
];

/// What a template's requests follow from.
const SIZES: Fields = &[
    (2, "containers", List(&Message(CONTAINER))),
    (20, "initContainers", List(&Message(CONTAINER))),
    (40, "resources", REQUIREMENTS),
];

/// A message of which only the presence counts.
const UNREAD: Type = Message(&[]);
const RESOURCES: Type = Map(&Quantity);
const REQUIREMENTS: Type = Message(&[(1, "limits", RESOURCES), (2, "requests", RESOURCES)]);

const METADATA: Fields = &[
    (1, "name", Text),
    (3, "namespace", Text),
    (5, "uid", Text),
    (8, "creationTimestamp", Time),
    (9, "deletionTimestamp", Time),
    (11, "labels", Map(&Text)),
    (12, "annotations", Map(&Text)),
    (13, "ownerReferences", List(&Message(OWNER))),
];

const OWNER: Fields = &[
    (1, "kind", Text),
    (3, "name", Text),
    (5, "apiVersion", Text),
    (6, "controller", Flag),
];

const SPEC: Fields = &[
    (1, "volumes", List(&Message(VOLUME))),
    (2, "containers", List(&Message(CONTAINER))),
    (3, "restartPolicy", Text),
    (4, "terminationGracePeriodSeconds", Number),
    (7, "nodeSelector", Map(&Text)),
    (10, "nodeName", Text),
    (11, "hostNetwork", Flag),
    (18, "affinity", Closed(AFFINITY)),
    (20, "initContainers", List(&Message(CONTAINER))),
    (22, "tolerations", List(&Message(TOLERATION))),
    (25, "priority", Number),
    (31, "preemptionPolicy", Text),
    (32, "overhead", RESOURCES),
    (33, "topologySpreadConstraints", List(&Closed(SPREAD))),
    (37, "hostUsers", Flag),
    (38, "schedulingGates", List(&UNREAD)),
    (39, "resourceClaims", List(&Closed(DEVICE_CLAIM))),
    (40, "resources", REQUIREMENTS),
    (42, "workloadRef", UNREAD),
    (43, "schedulingGroup", UNREAD),
];

const DEVICE_CLAIM: Fields = &[
    (1, "name", Text),
    (3, "resourceClaimName", Text),
    (4, "resourceClaimTemplateName", Text),
];

const VOLUME: Fields = &[(1, "name", Text), (2, "", Inline(VOLUME_SOURCE))];

const VOLUME_SOURCE: Fields = &[
    (1, "hostPath", UNREAD),
    (2, "emptyDir", Message(&[(1, "medium", Text)])),
    (3, "gcePersistentDisk", UNREAD),
    (4, "awsElasticBlockStore", UNREAD),
    (8, "iscsi", UNREAD),
    (10, "persistentVolumeClaim", Message(CLAIM)),
    (11, "rbd", UNREAD),
    (13, "cinder", UNREAD),
    (20, "vsphereVolume", UNREAD),
    (22, "azureDisk", UNREAD),
    (24, "portworxVolume", UNREAD),
    (29, "ephemeral", UNREAD),
];

const CLAIM: Fields = &[(1, "claimName", Text)];

const CONTAINER: Fields = &[
    (1, "name", Text),
    (6, "ports", List(&Message(PORT))),
    (8, "resources", REQUIREMENTS),
    (24, "restartPolicy", Text),
    (
        25,
        "restartPolicyRules",
        List(&Message(&[(1, "action", Text)])),
    ),
];

const PORT: Fields = &[
    (2, "hostPort", Number),
    (3, "containerPort", Number),
    (4, "protocol", Text),
    (5, "hostIP", Text),
];

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const NODE_SELECTOR: Type = Message(&[(1, "nodeSelectorTerms", List(&Message(NODE_TERM)))]);
const POD_TERMS: Type = List(&Closed(POD_TERM));
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
const PREFERRED_NODES: Type = List(&Message(&[(2, "preference", Message(NODE_TERM))]));
const PREFERRED_PODS: Type = List(&Message(&[(2, "podAffinityTerm", Message(POD_TERM))]));

const AFFINITY: Fields = &[
    (
        1,
        "nodeAffinity",
        Closed(&[
            (1, REQUIRED, NODE_SELECTOR),
            (2, PREFERRED, PREFERRED_NODES),
        ]),
    ),
    (
        2,
        "podAffinity",
        Closed(&[(1, REQUIRED, POD_TERMS), (2, PREFERRED, PREFERRED_PODS)]),
    ),
    (
        3,
        "podAntiAffinity",
        Closed(&[(1, REQUIRED, POD_TERMS), (2, PREFERRED, PREFERRED_PODS)]),
    ),
];

const EXPRESSIONS: Type = List(&Message(&[
    (1, "key", Text),
    (2, "operator", Text),
    (3, "values", List(&Text)),
]));

const NODE_TERM: Fields = &[
    (1, "matchExpressions", EXPRESSIONS),
    (2, "matchFields", EXPRESSIONS),
];

const LABEL_SELECTOR: Type = Message(&[
    (1, "matchLabels", Map(&Text)),
    (2, "matchExpressions", EXPRESSIONS),
]);

const POD_TERM: Fields = &[
    (1, "labelSelector", LABEL_SELECTOR),
    (2, "namespaces", List(&Text)),
    (3, "topologyKey", Text),
    (4, "namespaceSelector", LABEL_SELECTOR),
    (5, "matchLabelKeys", List(&Text)),
    (6, "mismatchLabelKeys", List(&Text)),
];

const TOLERATION: Fields = &[
    (1, "key", Text),
    (2, "operator", Text),
    (3, "value", Text),
    (4, "effect", Text),
];

const SPREAD: Fields = &[
    (1, "maxSkew", Number),
    (2, "topologyKey", Text),
    (3, "whenUnsatisfiable", Text),
    (4, "labelSelector", LABEL_SELECTOR),
    (5, "minDomains", Number),
    (6, "nodeAffinityPolicy", Text),
    (7, "nodeTaintsPolicy", Text),
    (8, "matchLabelKeys", List(&Text)),
];

const STATUS: Fields = &[
    (1, "phase", Text),
    (2, "conditions", List(&Message(CONDITION))),
    (8, "containerStatuses", CONTAINER_STATUSES),
    (10, "initContainerStatuses", CONTAINER_STATUSES),
    (11, "nominatedNodeName", Text),
    (
        15,
        "resourceClaimStatuses",
        List(&Message(&[
            (1, "name", Text),
            (2, "resourceClaimName", Text),
        ])),
    ),
    (19, "allocatedResources", RESOURCES),
    (20, "resources", REQUIREMENTS),
];

const CONDITION: Fields = &[(1, "type", Text), (2, "status", Text), (5, "reason", Text)];

const CONTAINER_STATUSES: Type = List(&Message(&[
    (1, "name", Text),
    (10, "allocatedResources", RESOURCES),
    (11, "resources", REQUIREMENTS),
]));
