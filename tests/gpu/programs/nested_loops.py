"""PyTorch loops whose steps have loops inside, run as marks.py says. The models are tiny."""

import torch
from marks import KIND, steps
from torch import nn
from torch.nn import functional
from torch_parts import GPU, language_model, perceptron, tokens, train, update


def mixture():
    model = language_model("mixtral", num_local_experts=16, num_experts_per_tok=2)
    train(model.parameters(), lambda: model(batch := tokens(4, 64), labels=batch).loss)


def mixture_decoding():
    model = language_model("qwen3_moe", num_experts=16, num_experts_per_tok=4).eval()
    batch, cache = tokens(2, 12), None
    with torch.no_grad():
        for _ in steps():
            output = model(batch, past_key_values=cache)
            batch, cache = output.logits[:, -1:].argmax(-1), output.past_key_values
            batch.tolist()


def graph_attention():
    from torch_geometric.data import Data
    from torch_geometric.loader import DataLoader
    from torch_geometric.nn import GAT, global_mean_pool

    def graph(nodes):
        edges = torch.randint(nodes, (2, 4 * nodes))
        return Data(torch.randn(nodes, 32), edges, y=torch.randint(10, (1,)))

    model = GAT(32, 64, num_layers=8, out_channels=10, heads=4).to(GPU)
    batches = iter(DataLoader([graph(20 + n % 37) for n in range(2000)], 16, shuffle=True))

    def loss():
        batch = next(batches).to(GPU)
        scores = global_mean_pool(model(batch.x, batch.edge_index), batch.batch)
        return functional.cross_entropy(scores, batch.y)

    train(model.parameters(), loss)


def policy_gradient():
    model = language_model("llama")

    def loss():
        sampled = model.generate(tokens(4, 8), max_new_tokens=12, do_sample=True, top_k=20)
        logits = model(sampled).logits[:, :-1]
        chosen = logits.log_softmax(-1).gather(-1, sampled[:, 1:, None])
        return -(chosen.sum((1, 2)) * (sampled % 2).float().mean(1)).mean()

    train(model.parameters(), loss)


def detection():
    from torchvision.models.detection import fasterrcnn_mobilenet_v3_large_320_fpn as network

    model = network(weights=None, weights_backbone=None, num_classes=5).to(GPU)

    def target(count):
        corners = torch.rand(count, 2) * 100
        boxes = torch.cat((corners, corners + 20 + torch.rand(count, 2) * 80), 1)
        return {"boxes": boxes.to(GPU), "labels": torch.randint(1, 5, (count,)).to(GPU)}

    def loss():
        images = [torch.rand(3, 224, 224).to(GPU) for _ in range(6)]
        return sum(model(images, [target(2 + image) for image in range(6)]).values())

    train(model.parameters(), loss)


def neural_ode():
    from torchdiffeq import odeint

    field, times = perceptron(8, 8), torch.linspace(0, 4, 5, device=GPU)

    def loss():
        start = torch.randn(64, 8, device=GPU)
        return odeint(lambda _, y: field(y) - y, start, times, rtol=1e-4, atol=1e-5).pow(2).mean()

    train(field.parameters(), loss)


def gaussian_process():
    import gpytorch

    class Process(gpytorch.models.ExactGP):
        def __init__(self):
            super().__init__(inputs, targets, gpytorch.likelihoods.GaussianLikelihood())
            self.mean = gpytorch.means.ConstantMean()
            self.kernel = gpytorch.kernels.ScaleKernel(gpytorch.kernels.RBFKernel())

        def forward(self, points):
            return gpytorch.distributions.MultivariateNormal(self.mean(points), self.kernel(points))

    inputs = torch.rand(1200, 3, device=GPU) * 6
    targets = inputs.sum(1).sin()
    model = Process().to(GPU)
    likelihood = gpytorch.mlls.ExactMarginalLogLikelihood(model.likelihood, model)
    train(model.parameters(), lambda: -likelihood(model(inputs), targets))


def gan():
    maker, critic = perceptron(16, 32), perceptron(32, 1)
    optimizers = [torch.optim.Adam(each.parameters(), 1e-4) for each in (critic, maker)]
    for _ in steps():
        for _ in range(5):
            real = torch.randn(64, 32).to(GPU)
            made = maker(torch.randn(64, 16, device=GPU)).detach()
            mixed = made.lerp(real, torch.rand(64, 1, device=GPU)).requires_grad_()
            (slope,) = torch.autograd.grad(critic(mixed).sum(), mixed, create_graph=True)
            penalty = (slope.norm(dim=1) - 1).pow(2).mean()
            update(optimizers[0], critic(made).mean() - critic(real).mean() + 10 * penalty)
        update(optimizers[1], loss := -critic(maker(torch.randn(64, 16, device=GPU))).mean())
        loss.item()


def recurrent():
    words, cell, head = nn.Embedding(1000, 64), nn.LSTMCell(64, 128), nn.Linear(128, 1000)
    model = nn.ModuleList([words, cell, head]).to(GPU)

    def loss():
        batch, state, total = tokens(16, int(torch.randint(20, 40, ()))), None, 0
        for at in range(batch.shape[1] - 1):
            state = cell(words(batch[:, at]), state)
            total += functional.cross_entropy(head(state[0]), batch[:, at + 1])
        return total

    train(model.parameters(), loss)


def adversarial():
    import torchvision

    model = torchvision.models.resnet18(num_classes=10).to(GPU)

    def loss():
        images, labels = torch.rand(8, 3, 32, 32).to(GPU), torch.randint(10, (8,)).to(GPU)
        noise = torch.zeros_like(images, requires_grad=True)
        for _ in range(7):
            missed = functional.cross_entropy(model(images + noise), labels)
            (slope,) = torch.autograd.grad(missed, noise)
            noise.data = (noise.data + 0.01 * slope.sign()).clamp(-0.03, 0.03)
        return functional.cross_entropy(model(images + noise.detach()), labels)

    train(model.parameters(), loss)


def meta_learning():
    model = perceptron(1, 1, layers=2)

    def error(weights, points, shift):
        guess = torch.func.functional_call(model, weights, points)
        return functional.mse_loss(guess, (points + shift).sin())

    def task():
        weights, shift = dict(model.named_parameters()), torch.rand((), device=GPU)
        seen, unseen = torch.randn(2, 10, 1, device=GPU)
        for _ in range(3):
            missed = error(weights, seen, shift)
            slopes = torch.autograd.grad(missed, list(weights.values()), create_graph=True)
            pairs = zip(weights.items(), slopes, strict=True)
            weights = {name: weight - 0.01 * slope for (name, weight), slope in pairs}
        return error(weights, unseen, shift)

    train(model.parameters(), lambda: sum(task() for _ in range(4)))


def actor_critic():
    model = perceptron(8, 5)

    def loss():
        state, rows = torch.randn(16, 8), []
        for _ in range(32):
            output = model(state.to(GPU))
            policy = torch.distributions.Categorical(logits=output[:, :4])
            action = policy.sample()
            rows.append((policy.log_prob(action), output[:, 4]))
            state = (state + action.cpu()[:, None] - 1.5).tanh()
        chances, values = (torch.stack(column) for column in zip(*rows, strict=True))
        advantage = state.sum(1).to(GPU) - values
        return advantage.pow(2).mean() - (chances * advantage.detach()).mean()

    train(model.parameters(), loss)


def detector_serving():
    from torchvision.models.detection import ssdlite320_mobilenet_v3_large as network

    model = network(weights=None, weights_backbone=None, num_classes=12).to(GPU).eval()
    with torch.no_grad():
        for _ in steps():
            found = model([torch.rand(3, 320, 320).to(GPU) for _ in range(4)])
            found[0]["boxes"].cpu()


def transcriber():
    import torchaudio

    model = torchaudio.models.Conformer(80, 4, 128, 4, 15).to(GPU)

    def loss():
        lengths = torch.randint(60, 140, (6,)).to(GPU)
        clips = [torch.randn(int(length), 80, device=GPU).relu().log1p() for length in lengths]
        output, _ = model(nn.utils.rnn.pad_sequence(clips, batch_first=True), lengths)
        labels = tokens(6, 10) % 79 + 1
        scores = output.log_softmax(-1).transpose(0, 1)
        return functional.ctc_loss(scores, labels, lengths, torch.full((6,), 10))

    train(model.parameters(), loss)


def optimal_transport():
    model = perceptron(16, 2)

    def loss():
        made, real = model(torch.randn(256, 16, device=GPU)), torch.randn(256, 2).to(GPU)
        cost = torch.cdist(made, real).pow(2)
        rows = columns = torch.zeros(256, device=GPU)
        for _ in range(200):
            before, rows = rows, -0.3 * ((columns - cost) / 0.3).logsumexp(1)
            columns = -0.3 * ((rows[:, None] - cost) / 0.3).logsumexp(0)
            if (rows - before).abs().max() < 1e-2:
                break
        return rows.mean() + columns.mean()

    train(model.parameters(), loss)


def sharpness():
    import timm

    model = timm.create_model("convnext_atto", num_classes=10).to(GPU)
    weights = list(model.parameters())
    optimizer = torch.optim.SGD(weights, 1e-3, momentum=0.9)
    for _ in steps():
        images, labels = torch.rand(8, 3, 64, 64).to(GPU), torch.randint(10, (8,)).to(GPU)
        slopes = torch.autograd.grad(functional.cross_entropy(model(images), labels), weights)
        scale = 0.05 / torch.stack([slope.norm() for slope in slopes]).norm()
        for weight, slope in zip(weights, slopes, strict=True):
            weight.data += slope * scale
        optimizer.zero_grad()
        functional.cross_entropy(model(images), labels).backward()
        for weight, slope in zip(weights, slopes, strict=True):
            weight.data -= slope * scale
        optimizer.step()


def distillation():
    teacher, student = language_model("llama", 12).eval(), language_model("qwen2", 3)

    def loss():
        batch = tokens(4, 64)
        with torch.no_grad():
            taught = teacher(batch).logits.softmax(-1)
        return functional.kl_div(student(batch).logits.log_softmax(-1), taught, reduction="sum")

    train(student.parameters(), loss)


def adapters():
    import peft

    model = language_model("llama", 8)
    model.gradient_checkpointing_enable()
    model = peft.get_peft_model(model, peft.LoraConfig(target_modules="all-linear")).train()
    train(model.parameters(), lambda: model(batch := tokens(4, 64), labels=batch).loss)


def equivariant():
    from e3nn.nn.models.v2106.gate_points_networks import SimpleNetwork

    model = SimpleNetwork("4x0e", "0e", 1.5, num_neighbors=8, num_nodes=30, mul=8, lmax=1).to(GPU)

    def loss():
        places = (torch.rand(30, 3) * 3).to(GPU).requires_grad_()
        near = (torch.cdist(places, places) < 1.5).fill_diagonal_(False).nonzero().T
        data = {"pos": places, "x": torch.ones(30, 4, device=GPU), "edge_index": near}
        (forces,) = torch.autograd.grad(model(data).sum(), places, create_graph=True)
        return forces.pow(2).mean()

    train(model.parameters(), loss)


globals()[KIND.replace("-", "_")]()
