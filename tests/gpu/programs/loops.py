"""Loops of real frameworks, run as marks.py says. The models are tiny and made from configs."""

import tempfile
import threading
import time

from marks import KIND, STEPS, mark

STALLED_STEP = 300


def language_model(family="llama"):
    import transformers

    if family == "gpt2":
        config = transformers.GPT2Config(n_layer=6, n_embd=128, n_head=4, vocab_size=1000)
    else:
        config = transformers.LlamaConfig(
            num_hidden_layers=8,
            hidden_size=128,
            intermediate_size=256,
            num_attention_heads=4,
            vocab_size=1000,
        )
    config.bos_token_id = config.eos_token_id = None
    return transformers.AutoModelForCausalLM.from_config(config).cuda()


def perceptron(layers=6):
    from torch import nn

    blocks = [
        nn.Sequential(nn.Linear(256, 256), nn.LayerNorm(256), nn.GELU()) for _ in range(layers)
    ]
    return nn.Sequential(*blocks, nn.Linear(256, 10))


def trainer(family="llama", ragged=False, **arguments):
    import torch
    import transformers

    class Marker(transformers.TrainerCallback):
        def on_step_begin(self, *_, **__):
            mark()

    def collate(rows):
        length = int(torch.randint(16, 200, ())) if ragged else 64
        tokens = torch.randint(1000, (len(rows), length))
        return {"input_ids": tokens, "labels": tokens}

    with tempfile.TemporaryDirectory() as folder:
        transformers.Trainer(
            language_model(family),
            transformers.TrainingArguments(
                folder,
                max_steps=STEPS,
                logging_steps=10,
                save_strategy="no",
                report_to=[],
                disable_tqdm=True,
                remove_unused_columns=False,
                **arguments,
            ),
            data_collator=collate,
            train_dataset=[{"row": row} for row in range(4096)],
            eval_dataset=[{"row": row} for row in range(48)],
            callbacks=[Marker()],
        ).train()


def generate(prompts=1, **arguments):
    import torch

    model = language_model().eval()
    model.register_forward_pre_hook(lambda *_: mark())
    for prompt in range(prompts):
        tokens = torch.randint(1000, (2, 20 + 30 * prompt), device="cuda")
        model.generate(tokens, max_new_tokens=STEPS // prompts, **arguments)


def lightning():
    import lightning
    import torch
    from torch.utils.data import DataLoader, TensorDataset

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.model = perceptron()

        def on_train_batch_start(self, *_):
            mark()

        def training_step(self, batch):
            loss = torch.nn.functional.cross_entropy(self.model(batch[0]), batch[1])
            self.log("loss", loss)
            return loss

        def validation_step(self, batch):
            self.log("check", torch.nn.functional.cross_entropy(self.model(batch[0]), batch[1]))

        def configure_optimizers(self):
            return torch.optim.AdamW(self.parameters())

    def batches(count):
        data = TensorDataset(torch.randn(32 * count, 256), torch.randint(10, (32 * count,)))
        return DataLoader(data, batch_size=32)

    lightning.Trainer(
        max_epochs=2, devices=1, logger=False, enable_checkpointing=False, enable_progress_bar=False
    ).fit(Module(), batches(STEPS // 2), batches(4))


def train(model, shape, before_step=lambda step: None, waits=False):
    import torch

    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    inputs = torch.randn(shape, device="cuda")
    labels = torch.randint(10, shape[:1], device="cuda")
    for step in range(STEPS):
        mark()
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(inputs), labels)
        before_step(step)
        loss.backward()
        optimizer.step()
        if waits:
            loss.item()
    torch.cuda.synchronize()


def compiled():
    import torch

    train(torch.compile(perceptron(2).cuda(), mode="reduce-overhead"), (64, 256))


def autotuned():
    import torch
    import torchvision

    torch.backends.cudnn.benchmark = True
    model = torchvision.models.resnet18(num_classes=10).cuda()
    for weight in model.parameters():
        weight.data.copy_(torch.randn(weight.shape).half().cuda().float() * 0.01)
    train(model, (8, 3, 64, 64))


def stalled():
    def pace(step):
        time.sleep(0.5 if step == STALLED_STEP else 0.015)

    train(perceptron().cuda(), (64, 256), pace, waits=True)


def threads():
    import torch

    def beside():
        data = torch.ones(1000, device="cuda")
        while not done.wait(0.0007):
            data.sin_().cos_()

    done = threading.Event()
    threading.Thread(target=beside).start()
    try:
        train(perceptron().cuda(), (64, 256))
    finally:
        done.set()


def jax():
    import jax
    import jax.numpy as jnp

    def loss(weights, inputs):
        for weight in weights:
            inputs = jnp.tanh(inputs @ weight)
        return jnp.mean(inputs**2)

    @jax.jit
    def step(weights, key):
        key, draw = jax.random.split(key)
        value, slopes = jax.value_and_grad(loss)(weights, jax.random.normal(draw, (64, 256)))
        return (
            [weight - 0.01 * slope for weight, slope in zip(weights, slopes, strict=True)],
            key,
            value,
        )

    key = jax.random.key(0)
    weights = [jax.random.normal(each, (256, 256)) * 0.05 for each in jax.random.split(key, 6)]
    for _ in range(STEPS):
        mark()
        weights, key, value = step(weights, key)
        float(value)


def stencil():
    import cupy

    grid = cupy.ones((512, 512), cupy.float32)
    for step in range(STEPS):
        mark()
        grid[1:-1] = (grid[:-2] + grid[2:]) * 0.5
        if step % 20 == 19:
            float(grid.sum())


{
    "trainer": trainer,
    "trainer-accumulate": lambda: trainer("gpt2", gradient_accumulation_steps=3),
    "trainer-evaluate": lambda: trainer(
        ragged=True, eval_strategy="steps", eval_steps=8, bf16=True
    ),
    "generate": lambda: generate(do_sample=True, top_p=0.9),
    "generate-prompts": lambda: generate(3, do_sample=False),
    "lightning": lightning,
    "compiled": compiled,
    "autotuned": autotuned,
    "stalled": stalled,
    "threads": threads,
    "jax": jax,
    "stencil": stencil,
}[KIND]()
