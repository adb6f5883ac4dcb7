"""Runs our functions on chosen nodes of a Ray cluster. Ray is imported only when one is connected to."""

from horus_rules.cluster.connection import connect
from horus_rules.cluster.jobs import Cluster, ClusterError, Job, Node, NodeLostError, WorkerLostError

__all__ = ["Cluster", "ClusterError", "Job", "Node", "NodeLostError", "WorkerLostError", "connect"]
