description: What `models` selects on a GPU. Evaluation is in half precision, and training under autocast.
cases:
  # As on every target, so that their results can be compared.
  - {workload: resnet18, params: {pass: [eval, train]}}
  - {workload: mlp, params: {pass: [eval, train]}}
  - {workload: bert}
  - {workload: gpt_decode}
  - {workload: ssdlite320_mobilenet_v3_large}

  - {workload: resnet18, tags: [eval], params: {batch: 128, dtype: float16, layout: channels_last}}
  - {workload: mobilenet_v3_small, tags: [eval], params: {batch: 256, dtype: float16, layout: channels_last}}
  - {workload: convnext_tiny, tags: [eval], params: {batch: 64, dtype: float16, layout: channels_last}}
  - {workload: vit_b_32, tags: [eval], params: {batch: 128, dtype: bfloat16}}
  - {workload: lraspp_mobilenet_v3_large, tags: [eval], params: {batch: 32, size: 512, dtype: float16}}
  - {workload: s3d, tags: [eval], params: {batch: 8, dtype: float16}}
  - {workload: raft_small, tags: [eval], params: {batch: 8, size: 512}}
  - {workload: unet, tags: [eval], params: {batch: 16, size: 256, dtype: float16}}
  - {workload: dlrm, tags: [eval], params: {batch: 32768}}
  - {workload: lstm, tags: [eval], params: {batch: 512, input: 1024, hidden: 1024, dtype: float16}}
  - {workload: bert, tags: [eval], params: {batch: 16, sequence: 512, hidden: 1024, dtype: float16}}
  - {workload: gpt_prefill, tags: [eval], params: {batch: 8, sequence: 1024, hidden: 1024, dtype: bfloat16}}
  - {workload: gpt_decode, tags: [eval], params: {batch: 16, sequence: 1024, hidden: 1024, dtype: bfloat16}}

  - {workload: resnet18, tags: [train], params: {batch: 128, autocast: float16, layout: channels_last, pass: train}}
  - {workload: unet, tags: [train], params: {batch: 16, size: 256, autocast: float16, pass: train}}
  - {workload: dlrm, tags: [train], params: {batch: 32768, pass: train}}
  - {workload: bert, tags: [train], params: {batch: 16, sequence: 512, hidden: 1024, autocast: bfloat16, pass: train}}
  - {workload: gpt_prefill, tags: [train], params: {batch: 8, sequence: 1024, hidden: 1024, autocast: bfloat16, pass: train}}
