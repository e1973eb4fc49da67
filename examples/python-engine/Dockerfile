# From the repository's root: docker build -f examples/python-engine/Dockerfile -t IMAGE .
FROM python:3.13-slim
WORKDIR /engine
COPY examples/python-engine/requirements.txt .
RUN pip install --no-cache-dir -r requirements.txt
COPY proto/plimsoll /proto/plimsoll
RUN python -m grpc_tools.protoc -I/proto --python_out=. /proto/plimsoll/v1/*.proto
COPY examples/python-engine/*.py ./
USER 65532:65532
ENTRYPOINT ["python", "server.py"]
