import torch


def noise(*shape):
    return ((torch.rand(shape) + torch.rand(shape) + torch.rand(shape) - 1.5) * 2).to(T).to("mps")


def indices(limit, *shape):
    return torch.randint(limit, shape).to("mps")


torch.manual_seed(0)
for T in (torch.float32, torch.float16, torch.bfloat16):
    print(torch.zeros(8, dtype=T).to("mps").scatter_(0, indices(8, 5000), noise(5000)))
