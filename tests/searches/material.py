"""Faults and programs for the toy torch."""

HEALTHY = "pass"
RAISES = "raise RuntimeError('the kernel does not support this size')"
BROKEN = "raise ValueError('something else went wrong entirely')"
LEAKS = "memory.driver += 500_000"
ERROR = {"error_type": "RuntimeError", "error_message": "the kernel does not support this size"}
CALL = "torch.op(device='mps')\n"
LOOP = "for _ in range(2000):\n    torch.op(device='mps')\n"
REPORT = """# RuntimeError on MPS

```python
import torch
N, C = 4, 8
unused = N + 1
torch.op(C, device="mps")
```

```
RuntimeError: the kernel does not support this size
```
"""


def build_flags(pythons):
    return [f"--build={name}={python}" for name, python in pythons.items()]
