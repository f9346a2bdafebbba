import torch

import indexjit as ij

table = torch.ones(4, 2, requires_grad=True)
tokens = torch.tensor([3, -1, 3, 0])
ij.at(table, mode="fill", wrap_negative=False)[tokens].get().sum().backward()
assert table.grad[:, 0].tolist() == [1, 0, 0, 2]  # The padding has no gradient.

step = ij.compile("out[dst] += w[:, None] * h[src]")
dst, src = torch.tensor([0, 0, 1]), torch.tensor([1, 2, 2])
w, h = torch.tensor([1.0, 2.0, 3.0], requires_grad=True), torch.ones(3, 8, requires_grad=True)
step(torch.zeros(2, 8), dst, w, h, src).sum().backward()
assert w.grad.tolist() == [8, 8, 8]
assert h.grad[:, 0].tolist() == [0, 1, 5]

with torch.no_grad():
    ij.at(table)[[0, 0]].add(-0.25)
assert table[0].tolist() == [0.5, 0.5]

def layer(w, h):
    return step(torch.zeros(2, 8), dst, w, h, src).relu()


compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")  # Or the default backend.
assert torch.equal(compiled(w, h), layer(w, h))
