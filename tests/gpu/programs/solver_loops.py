"""Loops of decoders, samplers and solvers, run as marks.py says. The problems are tiny."""

from marks import KIND, STEPS, mark, steps

GPU = "cuda"


def beam_search():
    import torch
    import transformers

    config = transformers.T5Config(vocab_size=1000, d_model=128, d_ff=256, decoder_start_token_id=0)
    model = transformers.T5ForConditionalGeneration(config).to(GPU).eval()
    model.decoder.register_forward_pre_hook(lambda *_: mark())
    prompt = torch.randint(2, 1000, (2, 30), device=GPU)
    model.generate(prompt, num_beams=4, min_new_tokens=STEPS, max_new_tokens=STEPS)


def embeddings():
    import torch
    import transformers

    config = transformers.BertConfig(vocab_size=1000, hidden_size=192, num_hidden_layers=6)
    model = transformers.BertModel(config).to(GPU).eval()
    with torch.no_grad():
        for step in steps():
            batch = torch.randint(1000, (16, 200 - 5 * step)).to(GPU)
            hidden = model(batch, attention_mask=batch > 20).last_hidden_state
            torch.nn.functional.normalize(hidden.mean(1)).cpu()


def denoising():
    import timm
    import torch

    model = timm.create_model("vit_tiny_patch16_224", img_size=64, num_classes=0).to(GPU).eval()
    image = torch.randn(4, 3, 64, 64, device=GPU)
    with torch.no_grad():
        for step in steps():
            plain, guided = (model.forward_features(each).mean() for each in (image, image + 1))
            image = image - 0.1 * plain.lerp(guided, 7.0) + torch.randn_like(image) / (step + 2)
    image.cpu()


def variational():
    import jax
    import numpyro
    from numpyro import distributions, infer

    def model(points):
        centre = numpyro.sample("centre", distributions.Normal().expand([8]).to_event())
        with numpyro.plate("points", len(points)):
            numpyro.sample("seen", distributions.Normal(centre).to_event(1), obs=points)

    points = jax.random.normal(jax.random.key(0), (500, 8))
    guide = infer.autoguide.AutoNormal(model)
    fit = infer.SVI(model, guide, numpyro.optim.Adam(0.01), infer.Trace_ELBO())
    state, update = fit.init(jax.random.key(1), points), jax.jit(fit.update)
    for _ in steps():
        state, loss = update(state, points)
        float(loss)


def scanned():
    import diffrax
    import equinox
    import jax
    import optax

    def error(field, start):
        term = diffrax.ODETerm(lambda _, state, __: field(state))
        path = diffrax.diffeqsolve(term, diffrax.Tsit5(), 0, 1, 0.1, start, max_steps=16)
        return (path.ys**2).mean()

    @equinox.filter_jit
    def step(field, state, start):
        loss, slopes = equinox.filter_value_and_grad(error)(field, start)
        changes, state = optimizer.update(slopes, state)
        return equinox.apply_updates(field, changes), state, loss

    field, optimizer = equinox.nn.MLP(8, 8, 32, 2, key=jax.random.key(0)), optax.adam(1e-3)
    state = optimizer.init(equinox.filter(field, equinox.is_array))
    start = jax.random.normal(jax.random.key(1), (8,))
    for _ in steps():
        field, state, loss = step(field, state, start)
        float(loss)


def clustering():
    import cupy

    points = cupy.random.rand(20_000, 8, dtype=cupy.float32)
    centres = points[:10].copy()
    for _ in steps():
        nearest = ((points[:, None] - centres) ** 2).sum(2).argmin(1)
        moved = cupy.stack([points[nearest == each].mean(0) for each in range(10)])
        float(cupy.abs(moved - centres).max())
        centres = moved


def fluid():
    import cupy

    def slope(field, axis):
        return (cupy.roll(field, -1, axis) - cupy.roll(field, 1, axis)) * 0.5

    flow = cupy.random.rand(2, 256, 256, dtype=cupy.float32)
    pressure = cupy.zeros_like(flow[0])
    for _ in steps():
        source = slope(flow[0], 0) + slope(flow[1], 1)
        for _ in range(30):
            around = pressure[:-2, 1:-1] + pressure[2:, 1:-1] + pressure[1:-1, :-2]
            pressure[1:-1, 1:-1] = (around + pressure[1:-1, 2:] - source[1:-1, 1:-1]) * 0.25
        flow -= cupy.stack([slope(pressure, 0), slope(pressure, 1)])
        float(cupy.sqrt((flow**2).sum(0)).max())


globals()[KIND.replace("-", "_")]()
