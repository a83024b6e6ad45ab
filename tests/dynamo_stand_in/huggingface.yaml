skip:
  all:
    - Reformer
  device:
    cpu:
      - GpuOnly
