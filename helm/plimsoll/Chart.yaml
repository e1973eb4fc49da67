apiVersion: v2
name: plimsoll
description: A node autoscaler for OpenShift Machine API and Cluster API
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
