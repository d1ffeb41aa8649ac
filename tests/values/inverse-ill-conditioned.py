import torch


def noise(*shape):
    return ((torch.rand(shape) + torch.rand(shape) + torch.rand(shape) - 1.5) * 2).to(T).to("mps")


def indices(limit, *shape):
    return torch.randint(limit, shape).to("mps")


torch.manual_seed(0)
T = torch.float32
a = noise(48, 48)
a[0] = a[1] + 0.001 * a[0]
print(torch.linalg.inv(a)[0, :3])
