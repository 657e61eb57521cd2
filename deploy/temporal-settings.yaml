# Temporal's dynamic configuration. On one host these shorten the way from a request to a worker.
history.transferProcessorMaxPollRPS:
  - value: 1000
matching.numTaskqueueReadPartitions:
  - value: 1
matching.numTaskqueueWritePartitions:
  - value: 1
