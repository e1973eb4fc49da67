# Cluster API, running in the management cluster: one release for each workload cluster, in the
# namespace of its Cluster object. Replace my-cluster and my-namespace.
cloudProvider: clusterapi
autoDiscovery:
  - clusterapi:namespace=my-namespace,clusterName=my-cluster
workloadCluster:
  kubeconfigSecret: my-cluster-kubeconfig
