# Gives the learner a GPU: docker compose -f compose.yaml -f compose.cuda.yaml up --build --detach
services:
  subtone:
    image: subtone:cuda
    build:
      args: {TORCH: cu130}
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: 1, capabilities: [gpu]}
