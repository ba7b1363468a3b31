"""The checks of real_models.py on models of text in float32."""

import torch
import transformers

import samebits
from tests.bits import assert_same
from tests.mode import models

# How each fingerprint starts, with the pinned torch and transformers.
EXPECTED = {
    "distilgpt2 logits": "e4ea8375f130ea1c",
    "distilgpt2 sampling": "2cf0d0dafcaef59a",
    "distilgpt2 after 20 steps": "d92fc78921a49a52",
    "MiniLM embeddings": "3422501ece3169bd",
    "LSTM after 200 steps": "f0a0ccaa2b535ff3",
}

_SENTENCES = [
    "The keeper climbed the stairs at dusk, lit the lamp, and wrote the weather in the log.",
    "Fog came in.",
    "Two ships passed before midnight, and neither answered the horn.",
]


def _load(kind, name):
    with samebits.reproducible():
        return kind.from_pretrained(name), transformers.AutoTokenizer.from_pretrained(name)


def _assert_accurate(ours, model, inputs):
    """No further from float64 than twice stock torch's float32 is."""
    stock, exact = (model.to(dtype)(**inputs)[0] for dtype in (torch.float32, torch.float64))
    model.float()
    errors = [(each - exact).abs().max().item() for each in (ours, stock)]
    assert errors[0] <= 2 * errors[1], errors


def _language_model():
    model, tokenizer = _load(transformers.AutoModelForCausalLM, "distilbert/distilgpt2")
    tokenizer.pad_token, tokenizer.padding_side = tokenizer.eos_token, "left"
    prompt = tokenizer(_SENTENCES[0], return_tensors="pt")
    batch = tokenizer(_SENTENCES, return_tensors="pt", padding=True)
    with torch.no_grad():
        with samebits.reproducible():
            logits = model(**prompt).logits
            cache = transformers.DynamicCache(config=model.config)
            steps = [
                model(ids, cache, use_cache=True).logits for ids in prompt.input_ids.split(1, 1)
            ]
            assert_same(torch.cat(steps, 1), logits)

            greedy = {"max_new_tokens": 4, "return_dict_in_generate": True, "output_logits": True}
            alone = model.generate(**tokenizer(_SENTENCES[1], return_tensors="pt"), **greedy)
            padded = model.generate(**batch, **greedy)
            assert_same([each[1] for each in padded.logits], [each[0] for each in alone.logits])

            torch.manual_seed(0)
            sampling = {"do_sample": True, "top_p": 0.95, "temperature": 0.8}
            sampled = model.generate(**prompt, max_new_tokens=30, **sampling)
        _assert_accurate(logits, model, prompt)
    yield "distilgpt2 logits", logits
    yield "distilgpt2 sampling", sampled

    with samebits.reproducible():
        torch.manual_seed(0)
        optimizer, losses = torch.optim.AdamW(model.train().parameters(), lr=5e-5), []
        for step in range(20):
            ids = tokenizer(_SENTENCES[step % 3], return_tensors="pt").input_ids
            loss = model(ids, labels=ids).loss
            optimizer.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            losses.append(loss.item())
    assert sum(losses[-3:]) < sum(losses[:3]) / 2, losses
    yield "distilgpt2 after 20 steps", model.state_dict()


@torch.no_grad()
def _sentence_model():
    model, tokenizer = _load(transformers.AutoModel, "sentence-transformers/all-MiniLM-L6-v2")

    def embed(inputs):
        states = model(**inputs).last_hidden_state
        present = inputs.attention_mask[..., None]
        return states, torch.nn.functional.normalize((states * present).sum(1) / present.sum(1))

    batch = tokenizer(_SENTENCES, return_tensors="pt", padding=True)
    with samebits.reproducible():
        states, vectors = embed(batch)
        for row, sentence in enumerate(_SENTENCES):
            own_states, own_vector = embed(tokenizer(sentence, return_tensors="pt"))
            assert_same(own_states[0], states[row, : own_states.shape[1]])
            assert_same(own_vector[0], vectors[row])
    _assert_accurate(states, model, batch)
    return vectors


@samebits.reproducible()
def _recurrent_model():
    losses, checkpoint = models.train(models.build("lstm", width=128), 200, batch=8, length=32)
    assert losses[-1] < losses[0] / 10, losses
    return checkpoint


def checks():
    """Each name with its result."""
    yield from _language_model()
    yield "MiniLM embeddings", _sentence_model()
    yield "LSTM after 200 steps", _recurrent_model()
