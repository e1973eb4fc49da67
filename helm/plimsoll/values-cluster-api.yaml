# Cluster API, in a cluster that manages itself. If it manages other clusters too, narrow
# autoDiscovery to this one: ["clusterapi:namespace=NAMESPACE,clusterName=NAME"].
cloudProvider: clusterapi
