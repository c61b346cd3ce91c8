"""Unusual models and ways to train them in PyTorch, run as marks.py says. The models are tiny."""

import copy

import torch
from marks import KIND, steps
from torch import nn
from torch.nn import functional
from torch_parts import GPU, SMALL, language_model, perceptron, tokens, train, update


def state_space():
    import transformers

    config = transformers.MambaConfig(hidden_size=64, num_hidden_layers=3, vocab_size=1000)
    model = transformers.MambaForCausalLM(config).to(GPU).train()
    train(model.parameters(), lambda: model(batch := tokens(2, 24), labels=batch).loss)


def translation():
    import transformers

    config = transformers.T5Config(
        vocab_size=1000, d_model=64, d_ff=128, num_layers=4, num_heads=4, decoder_start_token_id=0
    )
    model = transformers.T5ForConditionalGeneration(config).to(GPU).train()
    optimizer = transformers.Adafactor(model.parameters())
    for _ in steps():
        update(optimizer, model(tokens(4, 32), labels=tokens(4, 20)).loss)


def preferences():
    model = language_model("qwen2", 6)
    reference = copy.deepcopy(model).eval()

    def likelihood(network, batch):
        return network(batch).logits.log_softmax(-1).gather(-1, batch[..., None]).sum((1, 2))

    def loss():
        pair = tokens(2, 40), tokens(2, 40)
        with torch.no_grad():
            before = [likelihood(reference, batch) for batch in pair]
        chosen, rejected = (likelihood(model, batch) for batch in pair)
        return -functional.logsigmoid(chosen - before[0] - rejected + before[1]).mean()

    train(model.parameters(), loss)


def orthogonalized():
    model = language_model("llama", 4)
    matrices = [each for each in model.parameters() if each.ndim == 2]
    others = [each for each in model.parameters() if each.ndim != 2]
    optimizers = torch.optim.Muon(matrices), torch.optim.AdamW(others)
    for _ in steps():
        model(batch := tokens(4, 64), labels=batch).loss.backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()


def averaged():
    import timm.utils

    model = timm.create_model("convnext_atto", num_classes=10, drop_path_rate=0.1).to(GPU)
    average = timm.utils.ModelEmaV2(model)
    optimizer, scaler = torch.optim.SGD(model.parameters(), 1e-3, 0.9), torch.amp.GradScaler(GPU, 8)
    for _ in steps():
        with torch.autocast(GPU):
            loss = model(torch.rand(8, 3, 64, 64).to(GPU)).logsumexp(-1).mean()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
        average.update(model)


def relational():
    from torch_geometric.nn import RGCNConv

    layers = nn.ModuleList(RGCNConv(32, 32, num_relations=12) for _ in range(2)).to(GPU)

    def loss():
        nodes, edges = torch.rand(300, 32).to(GPU), torch.randint(300, (2, 2000)).to(GPU)
        relations = torch.randint(12, (2000,)).to(GPU)
        for layer in layers:
            nodes = layer(nodes, edges, relations).relu()
        return nodes.square().mean()

    train(layers.parameters(), loss)


def speech():
    import transformers

    config = transformers.Wav2Vec2Config(
        **SMALL, num_hidden_layers=8, conv_dim=(32,) * 7, layerdrop=0.2
    )
    model = transformers.Wav2Vec2ForCTC(config).to(GPU).train()
    train(
        model.parameters(),
        lambda: model(torch.randn(2, 16000).to(GPU), labels=tokens(2, 10).clamp(min=1)).loss,
    )


def radiance():
    field = perceptron(24, 4, layers=5)
    scales = 2.0 ** torch.arange(4, device=GPU)

    def render(points):
        waves = (points[..., None] * scales).flatten(-2)
        values = field(torch.cat((waves.sin(), waves.cos()), -1))
        opacity = 1 - (-values[..., 0].relu()).exp()
        weights = opacity * torch.cumprod(1 - opacity + 1e-9, -1)
        return (weights[..., None] * values[..., 1:].sigmoid()).sum(-2)

    def loss():
        rays = torch.rand(1024, 16, 3).to(GPU)
        return torch.cat([render(chunk) for chunk in rays.split(128)]).square().mean()

    train(field.parameters(), loss)


def q_learning():
    model = perceptron(8, 4)
    target, optimizer = copy.deepcopy(model), torch.optim.Adam(model.parameters())
    for step in steps():
        for _ in range(4):
            with torch.no_grad():
                model(torch.rand(1, 8).to(GPU)).argmax().item()
        states, following = torch.rand(2, 64, 8).to(GPU)
        with torch.no_grad():
            wanted = 1 + 0.99 * target(following).max(-1).values
        update(optimizer, functional.smooth_l1_loss(model(states)[:, 0], wanted))
        if step % 5 == 4:
            target.load_state_dict(model.state_dict())


def private():
    model = perceptron(16, 2)
    parameters, optimizer = list(model.parameters()), torch.optim.SGD(model.parameters(), 0.1)
    for _ in steps():
        sums = [torch.zeros_like(each) for each in parameters]
        for example in torch.rand(12, 1, 16).to(GPU):
            model.zero_grad()
            model(example).logsumexp(-1).sum().backward()
            nn.utils.clip_grad_norm_(parameters, 1.0)
            for total, each in zip(sums, parameters, strict=True):
                total += each.grad
        for total, each in zip(sums, parameters, strict=True):
            each.grad = (total + torch.randn_like(total)) / 12
        optimizer.step()


def segmenter():
    from torchvision.models.detection import maskrcnn_resnet50_fpn

    model = maskrcnn_resnet50_fpn(
        weights=None, weights_backbone=None, num_classes=3, min_size=160, box_detections_per_img=10
    )
    model = model.to(GPU).eval()
    with torch.no_grad():
        for _ in steps():
            found = model([torch.rand(3, 160, 160).to(GPU) for _ in range(3)])
            [each["masks"].cpu() for each in found]


def contrastive():
    import transformers

    tower = {**SMALL, "num_hidden_layers": 4}
    config = transformers.CLIPConfig(
        text_config={**tower, "bos_token_id": 1, "eos_token_id": 2},
        vision_config={**tower, "image_size": 64, "patch_size": 16},
    )
    model = transformers.CLIPModel(config).to(GPU).train()
    train(
        model.parameters(),
        lambda: model(tokens(8, 16), torch.rand(8, 3, 64, 64).to(GPU), return_loss=True).loss,
    )


globals()[KIND.replace("-", "_")]()
