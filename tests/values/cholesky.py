import torch


def noise(*shape):
    return ((torch.rand(shape) + torch.rand(shape) + torch.rand(shape) - 1.5) * 2).to(T).to("mps")


def indices(limit, *shape):
    return torch.randint(limit, shape).to("mps")


torch.manual_seed(0)
T = torch.float32
a = noise(64, 64)
print(torch.linalg.cholesky(a @ a.T + 0.01 * torch.eye(64).to("mps"))[-1, -3:])
