"""Workers for a cluster on this machine: `python -m shardwright_transforms._beam.pool PORT`.

Beam's own pool listens on every interface, where anyone could have it run their code.
"""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.portability.api import beam_fn_api_pb2_grpc as api
from apache_beam.runners.worker.worker_pool_main import BeamFnExternalWorkerPoolServicer

_CACHE_BYTES = 100 << 20


def serve(port: int) -> None:
    options = json.loads(os.environ.get("SHARDWRIGHT_BEAM_OPTIONS", "{}"))
    FileSystems.set_options(PipelineOptions([], **options))
    server = grpc.server(ThreadPoolExecutor())
    server.add_insecure_port(f"127.0.0.1:{port}")
    pool = BeamFnExternalWorkerPoolServicer(state_cache_size=_CACHE_BYTES)
    api.add_BeamFnExternalWorkerPoolServicer_to_server(pool, server)
    server.start()
    server.wait_for_termination()


if __name__ == "__main__":
    serve(int(sys.argv[1]))
