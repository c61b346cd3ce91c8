"""Tiny models and a training loop, for the programs with loops."""

import torch
from marks import steps
from torch import nn

GPU = "cuda"
SMALL = {"hidden_size": 128, "intermediate_size": 256, "num_attention_heads": 4, "vocab_size": 1000}


def perceptron(inputs, outputs, layers=3):
    hidden = [part for _ in range(layers) for part in (nn.Linear(128, 128), nn.Tanh())]
    return nn.Sequential(nn.Linear(inputs, 128), *hidden, nn.Linear(128, outputs)).to(GPU)


def language_model(family, layers=4, **settings):
    import transformers

    config = transformers.AutoConfig.for_model(
        family, num_hidden_layers=layers, num_key_value_heads=4, **SMALL, **settings
    )
    config.bos_token_id = config.eos_token_id = config.pad_token_id = None
    return transformers.AutoModelForCausalLM.from_config(config, experts_implementation="eager").to(
        GPU
    )


def update(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def train(parameters, loss_of_a_batch):
    optimizer = torch.optim.AdamW(parameters, lr=1e-4)
    for _ in steps():
        loss = loss_of_a_batch()
        update(optimizer, loss)
        loss.item()


def tokens(rows, length):
    return torch.randint(1000, (rows, length)).to(GPU)
