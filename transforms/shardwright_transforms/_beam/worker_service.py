"""Workers for a cluster on this machine. Run this module with a port as its argument.

Beam's own pool listens on every interface, where anyone could have it run their code.
"""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc  # type: ignore[import-untyped, unused-ignore]
from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.portability.api import beam_fn_api_pb2
from apache_beam.portability.api import beam_fn_api_pb2_grpc as api
from apache_beam.runners.worker.worker_pool_main import BeamFnExternalWorkerPoolServicer

from .._storage.remote import use_options

_CACHE_BYTES = 100 << 20


class _Pool(api.BeamFnExternalWorkerPoolServicer):
    # TaskManagers give their workers the same ids, so Beam's pool would stop another one's. Here
    # each worker has a pool to itself, and ends when its runner hangs up.
    def StartWorker(self, request: Any, context: Any) -> Any:
        pool = BeamFnExternalWorkerPoolServicer(state_cache_size=_CACHE_BYTES)
        return pool.StartWorker(request, context)

    def StopWorker(self, request: Any, context: Any) -> Any:
        return beam_fn_api_pb2.StopWorkerResponse()


def serve(port: int) -> None:
    options = PipelineOptions([], **json.loads(os.environ.get("SHARDWRIGHT_BEAM_OPTIONS", "{}")))
    FileSystems.set_options(options)
    use_options(options)
    server = grpc.server(ThreadPoolExecutor())
    server.add_insecure_port(f"127.0.0.1:{port}")
    api.add_BeamFnExternalWorkerPoolServicer_to_server(_Pool(), server)
    server.start()
    server.wait_for_termination()


if __name__ == "__main__":
    serve(int(sys.argv[1]))
