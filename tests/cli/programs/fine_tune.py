"""Fine-tunes MiniLM with transformers' Trainer, from its last checkpoint if there is one.

Usage: fine_tune.py FOLDER

It is an ordinary program, which does nothing to be reproducible.
"""

import sys
from pathlib import Path

import torch
import transformers

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
WORDS = "the keeper lit a lamp at dusk and two ships passed in fog before midnight".split()  # noqa: SIM905


class Sentences(torch.utils.data.Dataset):
    """The loader's workers compute each one's score."""

    def __init__(self, tokenizer):
        self.tokenizer = tokenizer

    def __len__(self):
        return 64

    def __getitem__(self, index):
        generator = torch.Generator().manual_seed(index)
        chosen = torch.randperm(len(WORDS), generator=generator)[: 3 + index % 5]
        score = (chosen.float().sin() + 0.1 * torch.randn(1, generator=generator)).mean().tanh()
        return {**self.tokenizer(" ".join(WORDS[i] for i in chosen)), "label": score.item()}


def main(folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(MODEL, num_labels=1)
    arguments = transformers.TrainingArguments(
        folder,
        max_steps=10,
        per_device_train_batch_size=2,
        gradient_accumulation_steps=2,
        dataloader_num_workers=2,
        lr_scheduler_type="cosine",
        warmup_steps=2,
        weight_decay=0.01,
        logging_steps=2,
        save_steps=4,
        use_cpu=not torch.cuda.is_available(),
    )
    trainer = transformers.Trainer(
        model, arguments, train_dataset=Sentences(tokenizer), processing_class=tokenizer
    )
    trainer.train(resume_from_checkpoint=any(Path(folder).glob("checkpoint-*")))
    trainer.save_model()
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main(sys.argv[1])
