# One image for Beam's workers and for Dataflow's Flex Template launcher. From the repository's root:
#
#   docker build --platform linux/amd64 --file deploy/Dockerfile --tag IMAGE .
#
# Without --platform, an Arm machine builds an image that Dataflow's x86-64 workers cannot start.
# BEAM is the version in constraints.txt, and PYTHON that of the machine that submits jobs.
ARG BEAM=2.78.0
ARG PYTHON=3.11

FROM apache/beam_python${PYTHON}_sdk:${BEAM} AS beam
FROM gcr.io/dataflow-templates-base/python3-template-launcher-base AS launcher

FROM python:${PYTHON}-slim
COPY --from=beam /opt/apache/beam /opt/apache/beam
COPY --from=launcher /opt/google/dataflow/python_template_launcher /opt/google/dataflow/

WORKDIR /shardwright
COPY pyproject.toml README.md constraints.txt ./
COPY pipeline pipeline
COPY transforms transforms
RUN pip install --no-cache-dir --constraint constraints.txt '.[gcp,aws,heif,masks]'
COPY deploy/dataflow/launch.py ./

ENV FLEX_TEMPLATE_PYTHON_PY_FILE=/shardwright/launch.py
ENTRYPOINT ["/opt/apache/beam/boot"]
