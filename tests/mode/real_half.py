"""SmolLM2-135M-Instruct as it is shipped, in bfloat16, for real_models.py."""

import torch
import transformers

import samebits
from tests.bits import assert_same

# How each fingerprint starts, with the pinned torch and transformers.
EXPECTED = {
    "SmolLM2 logits": "1b35603aff489b10",
    "SmolLM2 sampling": "926fc836a90afe6c",
    "SmolLM2 after 10 steps": "60d086879281e54d",
}

_NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
_PROMPTS = ["The keeper lit the lamp, and", "Fog came"]


def _sampled(model, batch):
    """Some more tokens, whose log-probabilities must be those of one training-mode pass."""
    count = 6
    options = {"return_dict_in_generate": True, "output_logits": True, "do_sample": True}
    run = model.eval().generate(**batch, min_new_tokens=count, max_new_tokens=count, **options)
    one_by_one = torch.stack(run.logits, 1).log_softmax(-1)

    mask = torch.nn.functional.pad(batch.attention_mask, (0, count), value=1)
    positions = (mask.cumsum(1) - 1).clamp(min=0)
    logits = model.train()(run.sequences, mask, positions, logits_to_keep=count + 1).logits
    assert_same(logits[:, :-1].float().log_softmax(-1), one_by_one)
    return run.sequences, one_by_one


def _fine_tune(model, ids):
    optimizer, losses = torch.optim.AdamW(model.train().parameters(), lr=2e-4), []
    for _ in range(10):
        with torch.autocast("cpu", torch.bfloat16):
            loss = model(ids, labels=ids).loss
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        losses.append(loss.item())
    assert losses[-1] < losses[0] / 2, losses


@torch.no_grad()
def _assert_accurate(ours, model, inputs):
    """No further from float32 than twice stock torch's bfloat16 is."""
    stock = model(**inputs).logits
    wide = transformers.AutoModelForCausalLM.from_pretrained(_NAME, dtype=torch.float32)
    exact = wide(**inputs).logits
    errors = [(each - exact).square().mean().sqrt().item() for each in (ours, stock)]
    assert errors[0] <= 2 * errors[1], errors


def checks():
    """Pairs of a name and a result."""
    with samebits.reproducible():
        model = transformers.AutoModelForCausalLM.from_pretrained(_NAME)
    tokenizer = transformers.AutoTokenizer.from_pretrained(_NAME, padding_side="left")
    prompt = tokenizer(_PROMPTS[0], return_tensors="pt")
    with samebits.reproducible(), torch.no_grad():
        logits = model(**prompt).logits
    assert logits.dtype is torch.bfloat16
    _assert_accurate(logits, model, prompt)
    yield "SmolLM2 logits", logits

    with samebits.reproducible():
        torch.manual_seed(0)
        sampled = _sampled(model, tokenizer(_PROMPTS, return_tensors="pt", padding=True))
    yield "SmolLM2 sampling", sampled

    with samebits.reproducible():
        _fine_tune(model, prompt.input_ids)
    yield "SmolLM2 after 10 steps", model.state_dict()
