# For `charts/service`. Everything else, the limit of 256Mi too, is the chart's default.
image:
  repository: lab
