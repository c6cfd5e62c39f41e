"""Launches as people keep them. Each has FLAG where a flag stands, and asks for two GPUs."""

import textwrap
from pathlib import Path

IMAGE = "vllm/vllm-openai:v0.35.0"
POD = f"""\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: chat
spec:
  template:
    spec:
      containers:
        - name: vllm
          image: {IMAGE}
          args:
            - org/model
            - --tensor-parallel-size
            - "2"
            - FLAG
          resources:
            limits:
              nvidia.com/gpu: 2
          volumeMounts:
            - {{name: shm, mountPath: /dev/shm}}
      volumes:
        - {{name: shm, emptyDir: {{medium: Memory}}}}
"""
_SAMPLES = {
    "deployment.yaml": POD,
    "block.yaml": f"""
        kind: StatefulSet
        spec:
          template:
            spec:
              containers:
              - name: a
                image: {IMAGE}
                command: ["/bin/bash", "-ec"]
                args:
                - |
                  source /opt/env/bin/activate
                  if [ "$RANK" = 0 ]; then
                    exec vllm serve $(MODEL) \\
                      --port $((8000 + RANK)) \\
                      FLAG
                  fi
                env: [{{name: MODEL, value: org/model}}]
        """,
    "folded.yaml": f"""
        kind: LeaderWorkerSet
        spec:
          leaderWorkerTemplate:
            leaderTemplate:
              spec:
                containers:
                - image: {IMAGE}
                  command:
                  - sh
                  - -c
                  - >-
                    python3 -m vllm.entrypoints.openai.api_server
                    --model org/model
                    FLAG
                    --port 8000
        """,
    "variable.yaml": f"""
        kind: ConfigMap
        metadata: {{name: settings}}
        data:
          EXTRA: FLAG
        ---
        kind: Job
        spec:
          template:
            spec:
              containers:
              - image: {IMAGE}
                args: [org/model, $(EXTRA)]
                envFrom: [configMapRef: {{name: settings}}]
        """,
    "mounted.yaml": f"""
        kind: RayCluster
        spec:
          headGroupSpec:
            template:
              spec:
                containers:
                - image: {IMAGE}
                  command: ['/bin/bash -c "cp /in/start.sh ~/start.sh && ~/start.sh"']
                  volumeMounts: [{{name: in, mountPath: /in}}]
                volumes: [{{name: in, configMap: {{name: scripts}}}}]
        ---
        kind: ConfigMap
        metadata: {{name: scripts}}
        data:
          start.sh: |
            ARGS=(vllm serve org/model)
            ARGS+=("FLAG")
            exec "${{ARGS[@]}}"
        """,
    "kserve.yaml": """
        kind: InferenceService
        spec:
          predictor:
            model:
              modelFormat: {name: vLLM}
              args:
                - FLAG
        """,
    "list.json": f'{{"kind": "List", "items": [{{"kind": "Pod", "spec": {{"containers": [{{"image": "{IMAGE}",\n'
    '"args": ["org/model",\n"FLAG"]}]}}]}',
    "compose.yaml": """
        x-base: &base
          image: vllm/vllm-openai:${TAG:-v0.35.0}
        services:
          other: {image: redis, command: --nonsense}
          chat:
            <<: *base
            command: >
              --model ${MODEL}
              --compilation-config '{"mode": 3}'
              FLAG
        """,
    "docker.sh": f"""
        #!/bin/sh
        sudo docker run -dit --rm --gpus all -p8000:8000 -e A=1 \\
          -v "$HOME/.cache:/root/.cache" --ipc=host `# for NCCL` \\
          {IMAGE} org/model \\
          FLAG > log 2>&1
        """,
    "podman": f"""
        #!/usr/bin/env bash
        start() {{
          podman run --entrypoint bash docker.io/{IMAGE} -c "vllm serve $1 \\
            FLAG"
        }}
        start org/model
        """,
    "Dockerfile": """
        ARG TAG=v0.35.0
        FROM vllm/vllm-openai:${TAG} AS base
        FROM base
        CMD ["org/model", \\
             # the default
             "FLAG"]
        """,
    "shell.dockerfile": """
        FROM python:3.12
        RUN pip install vllm==0.35.0
        ENV MODEL=org/model
        ENTRYPOINT vllm serve $MODEL \\
          FLAG
        """,
    "chat.service": """
        [Service]
        Environment="EXTRA=--port 8001" MODEL=org/model
        ExecStart=/opt/env/bin/vllm-doctor run -- /opt/env/bin/vllm serve ${MODEL} $EXTRA \\
          FLAG
        """,
    "job.sbatch": """
        #!/bin/bash
        #SBATCH --gres=gpu:h100:2
        module load cuda
        OPTIONS="-tp 2
          FLAG"
        srun -n 1 apptainer exec --nv vllm.sif timeout 1h vllm serve "$1" $OPTIONS &
        wait
        """,
}
SAMPLES = {name: textwrap.dedent(text).lstrip("\n") for name, text in _SAMPLES.items()}


def problems(report):
    """Each as its id, its status, and the text of the line that it names."""
    shown = (each for each in report.results if each.status in ("fail", "warn"))
    return [
        (each.id, each.status, each.file and Path(each.file).read_text().split("\n")[each.line - 1].strip())
        for each in shown
    ]
