"""A random Prithvi checkpoint in the published layout, small enough to train in a test."""

import torch

from kgvsf.models.networks.prithvi import Prithvi, PrithviConfig


def save_checkpoint(folder, name="Prithvi_EO_V2_test_TL.pt", coordinates=True):
    torch.manual_seed(0)
    state = Prithvi(PrithviConfig(32, 1, 32, 1, 2, coordinates)).state_dict()
    state["encoder.pos_embed"] = state["decoder.decoder_pos_embed"] = torch.zeros(1, 785, 32)
    folder.mkdir(exist_ok=True)
    torch.save(state, folder / name)
    return folder / name
