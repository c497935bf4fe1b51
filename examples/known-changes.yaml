# Changes between torch releases whose answers are known. docs/figures.md has the figures.
#   torchrig run examples/known-changes.yaml -e 2.13.0 -e 2.14.1 --tag 2.14
#   torchrig run examples/known-changes.yaml -e 2.7.1 -e 2.8.0 --tag 2.8
cases:
  # Faster in 2.14.1.
  - name: transposed_batch_matmul
    tags: ["2.14"]
    setup: |
      x = torch.randn(1, 256, 512).transpose(0, 1)
      w = torch.randn(512, 512)
    stmt: x @ w

  # Once reported as 90 times slower in 2.14.1. It isn't.
  - name: small_embedding
    tags: ["2.14"]
    setup: |
      table = torch.nn.Embedding(80, 64)
      ids = (torch.rand(8) * 80).long()
    stmt: table(ids)

  # Faster in 2.8.0. The sum is past float16's range, so the report warns of an infinite output.
  - name: half_dot
    tags: ["2.8"]
    setup: x = torch.rand(2**18).half()
    stmt: x.dot(x)
