"""The work that needs PyTorch. Each function sets it up, and returns what does one unit of it."""

from collections.abc import Callable
from functools import cache

import torch
from transformers import GPT2Config, GPT2LMHeadModel

Unit = Callable[[], object]
SMALL = {"vocab_size": 1024, "n_positions": 128, "n_embd": 256, "n_layer": 4, "n_head": 4}
NEW_TOKENS = 4


def _model(**sizes: int) -> GPT2LMHeadModel:
    torch.manual_seed(0)
    with torch.device("cuda"):
        model = GPT2LMHeadModel(GPT2Config(bos_token_id=0, eos_token_id=0, **sizes))
    model.loss_type = "ForCausalLM"
    return model


@cache
def _full_model() -> GPT2LMHeadModel:
    return _model()


def _tokens(batch: int, length: int) -> torch.Tensor:
    return torch.randint(1, SMALL["vocab_size"], (batch, length), device="cuda")


def _step(model: GPT2LMHeadModel, tokens: torch.Tensor) -> Unit:
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)

    def step() -> None:
        if not model.training:
            model.train()
        model(input_ids=tokens, labels=tokens).loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def small_step() -> Unit:
    return _step(_model(**SMALL), _tokens(4, 128))


def full_step() -> Unit:
    """In float32: in bfloat16, a batch that keeps the GPU busy takes three times the memory."""
    return _step(_full_model(), _tokens(4, 1024))


def short_kernel_step() -> Unit:
    """ViT-B in bfloat16 keeps the GPU busy with kernels of some tens of microseconds."""
    import timm

    model = timm.create_model("vit_base_patch16_224").cuda()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)
    images = torch.randn(128, 3, 224, 224, device="cuda")

    def step() -> None:
        with torch.autocast("cuda", torch.bfloat16):
            loss = model(images).float().square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def generation() -> Unit:
    model, prompt = _full_model(), _tokens(1, 16)
    mask = torch.ones_like(prompt)

    def generate() -> None:
        if model.training:
            model.eval()
        model.generate(
            prompt,
            attention_mask=mask,
            min_new_tokens=NEW_TOKENS,
            max_new_tokens=NEW_TOKENS,
            do_sample=False,
            pad_token_id=0,
        )

    return generate


def graph_replay() -> Unit:
    """The small model's blocks, forwards. Its wrapper asks the GPU things, which no graph may."""
    blocks = _model(**SMALL).eval().transformer.h
    given = torch.randn(4, 128, SMALL["n_embd"], device="cuda")

    @torch.no_grad()
    def forward() -> None:
        hidden = given
        for block in [*blocks] * 3:
            result = block(hidden)
            hidden = result[0] if isinstance(result, tuple) else result

    forward()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        forward()
    # The graph reads the weights and the input, so they must outlive this function.
    return lambda kept=(blocks, given): graph.replay()


def graph_decoding() -> Unit:
    """The host waits for each replay, as it does for a token."""
    replay, token = graph_replay(), torch.zeros(8, device="cuda")

    def decode() -> None:
        replay()
        token.argmax().item()

    return decode
