"""A real Ray cluster of two one-core nodes, on loopback."""

import contextlib

from steerline.train.cluster import private_ray


@contextlib.contextmanager
def two_nodes(gpus=0):
    """Gives the head's address, and a function that kills the other node.

    The head claims `gpus`, which Ray takes on trust.
    """
    with private_ray(loopback=True):
        from ray.cluster_utils import Cluster

        node = {"num_cpus": 1, "object_store_memory": 80 << 20}
        cluster = Cluster()
        try:
            cluster.add_node(include_dashboard=False, num_gpus=gpus, **node)
            second = cluster.add_node(num_gpus=0, **node)
            assert cluster.address.startswith("127.0.0.1:")
            yield cluster.address, lambda: cluster.remove_node(second, allow_graceful=False)
        finally:
            cluster.shutdown()
