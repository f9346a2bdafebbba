"""PyTorch, as libraries.py describes a library. Importing this skips a file that can't use it."""

import contextlib

from devices import ON_STAND_IN
from libraries import imported, not_tested

torch = imported("torch")
if not ON_STAND_IN and not torch.cuda.is_available():
    not_tested(f"PyTorch {torch.__version__} finds no GPU")


class Torch:
    on_device, is_mutable = not ON_STAND_IN, True
    device = torch.device("cuda:0" if on_device else "cpu")

    def put(self, array):
        return torch.tensor(array, device=self.device)

    def fetch(self, tensor):
        return tensor.detach().cpu().numpy()

    def holds(self, tensor):
        return isinstance(tensor, torch.Tensor) and tensor.device == self.device

    def side_stream(self):
        if not self.on_device:
            return contextlib.nullcontext()
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        return torch.cuda.stream(stream)

    def stream(self):
        return torch.cuda.current_stream().cuda_stream if self.on_device else None

    def assign(self, target, source):
        with torch.no_grad():
            target.copy_(source)

    def capture(self, function):
        if not self.on_device:
            return function
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
            result = function()

        def replay():
            graph.replay()
            return result

        return replay
