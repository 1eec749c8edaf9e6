"""A float32 GRU differs between the GPU and the CPU, with no error from either."""

import torch

torch.manual_seed(1)
network, sequence = torch.nn.GRU(512, 512), torch.randn(8, 32, 512)
on_cpu = network(sequence)[0]
on_gpu = network.cuda()(sequence.cuda())[0]
torch.testing.assert_close(on_gpu.cpu(), on_cpu, rtol=0, atol=1e-5)
