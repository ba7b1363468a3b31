"""Small models in plain torch, built as GPT-2, Llama, BERT and an LSTM language model are.

Run as a module, it prints the fingerprint of each one's training.
"""

import json
import math

import torch
from torch import nn
from torch.nn import functional

import samebits

SYMBOLS, WIDTH, HEADS = 50, 32, 4


class Attention(nn.Module):
    def __init__(self, shared_heads=HEADS, rotary=False):
        super().__init__()
        self.sizes = [WIDTH, *[WIDTH // HEADS * shared_heads] * 2]
        self.inputs, self.output = nn.Linear(WIDTH, sum(self.sizes)), nn.Linear(WIDTH, WIDTH)
        self.rotary = rotary

    def forward(self, x, positions, mask, cache):
        parts = self.inputs(x).split(self.sizes, -1)
        q, k, v = (each.unflatten(-1, (-1, WIDTH // HEADS)).transpose(1, 2) for each in parts)
        if self.rotary:
            rates = 1 / 10000 ** (torch.arange(0, 8, 2, device=x.device).float() / 8)
            angles = (positions[:, None, :, None] * rates).repeat(1, 1, 1, 2)
            turned = lambda t: torch.cat([-t[..., 4:], t[..., :4]], -1)  # noqa: E731
            q, k = (each * angles.cos() + turned(each) * angles.sin() for each in (q, k))
            q, k = q.to(v.dtype), k.to(v.dtype)
        if cache is not None:
            if self in cache:
                k, v = (torch.cat(pair, 2) for pair in zip(cache[self], (k, v), strict=True))
            cache[self] = k, v
        p = 0.1 if self.training else 0
        y = functional.scaled_dot_product_attention(q, k, v, mask, p, enable_gqa=True)
        return self.output(y.transpose(1, 2).flatten(2))


def _gpt_gelu(x):
    return 0.5 * x * (1 + torch.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * torch.pow(x, 3.0))))


class Block(nn.Module):
    def __init__(self, kind):
        super().__init__()
        norm = nn.RMSNorm if kind == "llama" else nn.LayerNorm
        self.first, self.second = norm(WIDTH), norm(WIDTH)
        self.attention = Attention(2, rotary=True) if kind == "llama" else Attention()
        self.up, self.down = nn.Linear(WIDTH, 150), nn.Linear(150, WIDTH)
        self.activation = {"gpt": _gpt_gelu, "llama": functional.silu, "bert": functional.gelu}[
            kind
        ]
        self.dropout = nn.Dropout(0.1)

    def forward(self, x, *context):
        x = x + self.dropout(self.attention(self.first(x), *context))
        return x + self.dropout(self.down(self.activation(self.up(self.second(x)))))


class Transformer(nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.causal = kind != "bert"
        self.tokens, self.places = nn.Embedding(SYMBOLS, WIDTH), nn.Embedding(400, WIDTH)
        nn.init.trunc_normal_(self.tokens.weight, std=0.2)
        self.blocks = nn.ModuleList(Block(kind) for _ in range(2))

    def forward(self, tokens, present=None, cache=None):
        """`present` marks what is not padding, among the cached tokens too."""
        present = torch.ones_like(tokens, dtype=torch.bool) if present is None else present
        count, total = tokens.shape[1], present.shape[1]
        positions = (present.cumsum(1) - 1).clamp(min=0)[:, -count:]
        mask = present[:, None, None, :]
        if self.causal:
            mask = mask & present.new_ones(count, total).tril(total - count)
        x = self.tokens(tokens) + self.places(positions)
        for block in self.blocks:
            x = block(x, positions, mask, cache)
        return x @ self.tokens.weight.T


class Recurrent(nn.Module):
    def __init__(self, width=WIDTH):
        super().__init__()
        self.tokens, self.head = nn.Embedding(SYMBOLS, width), nn.Linear(width, SYMBOLS)
        self.lstm = nn.LSTM(width, width, 2, batch_first=True, dropout=0.1)

    def forward(self, tokens):
        return self.head(self.lstm(self.tokens(tokens))[0])


KINDS = ("gpt", "llama", "bert", "lstm")


def build(kind, device="cpu", **options):
    torch.manual_seed(0)
    with torch.device(device):
        return Recurrent(**options) if kind == "lstm" else Transformer(kind)


def train(model, steps, batch=4, length=12):
    """Teaches it to count in threes. Returns the losses and the checkpoint."""
    device = next(model.parameters()).device
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    losses = []
    for _ in range(steps):
        starts = torch.randint(SYMBOLS, (batch, 1), device=device)
        text = (starts + 3 * torch.arange(length + 1, device=device)) % SYMBOLS
        loss = functional.cross_entropy(model(text[:, :-1]).flatten(0, 1), text[:, 1:].flatten())
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        losses.append(loss.item())
    return losses, {"model": model.state_dict(), "state": optimizer.state_dict()["state"]}


@samebits.reproducible()
def trained_fingerprint(kind, device="cpu"):
    """From the seed, through 200 steps for the LSTM and 5 for the others, to sampled tokens."""
    model = build(kind, device)
    run = train(model, 200 if kind == "lstm" else 5)
    logits = model.eval()(torch.arange(9, device=device)[None])[0]
    return samebits.fingerprint([run, logits.softmax(-1).multinomial(1)])[:16]


def probe():
    """Differs between stock torch and the mode in each way that the mode takes hold."""
    torch.manual_seed(0)
    weight = torch.linspace(-1, 1, 3000).view(10, 300).requires_grad_()
    output = functional.dropout(functional.linear(weight, weight))
    output.sum().backward()
    torch.optim.Adam([weight]).step()
    return samebits.fingerprint(
        [output, weight, torch.rand(3), bool(torch.backends.mha.get_fastpath_enabled())]
    )


if __name__ == "__main__":
    print(json.dumps({kind: trained_fingerprint(kind) for kind in KINDS}))
