# Named sets of flags for `torchrig infer`. Those under `graphcore` apply only there.
# The larger ones have the micro-batches of Graphcore's reference results.
resnet18:
  model: resnet18
  micro_batch_size: 1
  precision: "32.32"

resnet50: &reference
  model: resnet50
  micro_batch_size: 90
  precision: "16.16"
  eight_bit_io: true
  normalization_location: device
  graphcore: {half_partial: true, device_iterations: 128}

efficientnet-b0:
  <<: *reference
  model: efficientnet-b0
  micro_batch_size: 49

efficientnet-b4:
  <<: *reference
  model: efficientnet-b4
  micro_batch_size: 12
