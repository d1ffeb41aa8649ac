import torch


def noise(*shape):
    return ((torch.rand(shape) + torch.rand(shape) + torch.rand(shape) - 1.5) * 2).to(T).to("mps")


def indices(limit, *shape):
    return torch.randint(limit, shape).to("mps")


torch.manual_seed(0)
T = torch.float32
x = noise(100, 64)
print(torch.cdist(x, x).diagonal().max())
