description: What `quick` selects on a GPU.
cases:
  # As on every target, so that their results can be compared.
  - {workload: add, params: {size: [16, 1048576]}}
  - {workload: softmax}
  - {workload: matmul}
  - {workload: conv2d}
  - {workload: resnet18}
  - {workload: mlp, params: {pass: train}}
  # Bound by memory.
  - {workload: add, params: {size: 33554432, dtype: float16}}
  - {workload: exp, params: {size: 33554432, dtype: bfloat16}}
  - {workload: gelu, params: {size: 33554432, dtype: bfloat16, pass: backward}}
  - {workload: softmax, params: {rows: 4096, columns: 8192, dtype: bfloat16}}
  - {workload: layer_norm, params: {rows: 4096, columns: 8192, dtype: bfloat16, pass: [forward, backward]}}
  - {workload: transpose_copy, params: {rows: 4096, columns: 8192, dtype: float16}}
  # Bound by arithmetic.
  - {workload: matmul, params: {n: 4096, dtype: [float32, float16, bfloat16]}}
  - {workload: conv2d, params: {batch: 32, channels: 256, side: 64, dtype: float16, layout: channels_last}}
  - {workload: attention_flash, params: {length: 4096, dtype: bfloat16, pass: [forward, backward]}}
  - {workload: attention_efficient, params: {length: 4096, dtype: float16}}
  - {workload: gpt_prefill, params: {batch: 8, sequence: 1024, layers: 2, hidden: 1024, dtype: bfloat16}}
