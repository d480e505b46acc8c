"""Run by terratorch's own Python: save random weights, an input and terratorch's answer to it.

Only the model's file is loaded, so terratorch needs just torch, timm and einops beside it.
"""

import runpy
import sys
from importlib.util import find_spec
from pathlib import Path

import torch


def main(folder, coordinates):
    package = Path(find_spec("terratorch").origin).parent
    network = runpy.run_path(str(package / "models/backbones/prithvi_mae.py"))["PrithviMAE"]
    torch.manual_seed(0)
    model = network(
        num_frames=3,
        embed_dim=192,
        depth=2,
        num_heads=3,
        decoder_depth=2,
        coords_encoding=["time", "location"] if coordinates else [],
        coords_scale_learn=True,
    ).eval()
    for parameter in model.requires_grad_(False).parameters():  # no bias stays zero, no scale one
        parameter += 0.05 * torch.randn_like(parameter)
    frames = torch.randn(3, 6, 224, 224)
    times = torch.tensor([[2020.0, 350], [2021, 5], [2021, 40]])
    place = torch.tensor([-33.9, 151.2])
    _, rebuilt, mask = model(frames.transpose(0, 1)[None], times[None], place[None], 0.4)
    given = frames, mask[0, :, ::16, ::16].bool(), times, place
    torch.save(model.state_dict(), folder / "Prithvi_EO_V2_random.pt")
    torch.save((given, rebuilt[0].transpose(0, 1)), folder / "answer")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2] == "True")
