"""Fine-tunes and serves a small chat model on a CPU, for local_model.py. It needs torch and transformers, not simgap.

python benchmarks/small_model.py train MODEL CHATS.jsonl FOLDER
python benchmarks/small_model.py serve PORT
"""

import json
import queue
import random
import sys
import threading
import time
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, get_linear_schedule_with_warmup

CHATS_A_STEP, RATE, LONGEST = 4, 3e-4, 1024
BATCH = 16
# Without these instructions, bfloat16 is many times slower than float32.
HAS_BFLOAT = torch.backends.cpu.get_cpu_capability() == "AVX512"


def tokens_of(tokenizer, messages):
    """The chat's tokens, and for each whether it is the customer's, which are the only ones that are learnt."""
    ids, learnt = [], []
    for end in range(1, len(messages) + 1):
        is_next = end < len(messages) and messages[end]["role"] == "assistant"
        text = tokenizer.apply_chat_template(messages[:end], tokenize=False, add_generation_prompt=is_next)
        new = tokenizer.encode(text, add_special_tokens=False)[len(ids) :]
        ids, learnt = ids + new, learnt + [messages[end - 1]["role"] == "assistant"] * len(new)
    return torch.tensor(ids[:LONGEST]), torch.tensor(learnt[:LONGEST])


def train(name, file, folder):
    """One pass over the chats."""
    torch.manual_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(name)
    model = AutoModelForCausalLM.from_pretrained(name, dtype="float32", attn_implementation="eager")
    chats = [tokens_of(tokenizer, json.loads(line)["messages"]) for line in Path(file).read_bytes().splitlines()]
    chats = [(ids, learnt) for ids, learnt in chats if learnt.any()]
    random.Random(0).shuffle(chats)
    steps = [chats[at : at + CHATS_A_STEP] for at in range(0, len(chats), CHATS_A_STEP)]
    optimizer = torch.optim.AdamW(model.parameters(), RATE, fused=True)
    schedule, started = get_linear_schedule_with_warmup(optimizer, 20, len(steps)), time.monotonic()
    model.train()
    for number, step in enumerate(steps):
        count, total = sum(int(learnt.sum()) for _, learnt in step), 0.0
        for ids, learnt in step:
            with torch.autocast("cpu", torch.bfloat16, enabled=HAS_BFLOAT):
                logits = model(ids[None], logits_to_keep=learnt.nonzero()[:, 0] - 1, use_cache=False).logits[0]
            loss = torch.nn.functional.cross_entropy(logits.float(), ids[learnt], reduction="sum") / count
            loss.backward()
            total += loss.item()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        if number % 20 == 0:
            print(f"step {number} of {len(steps)}: loss {total:.2f}, {time.monotonic() - started:.0f} s", flush=True)
    tokenizer.save_pretrained(folder)
    model.save_pretrained(folder)
    print(f"Trained on {len(chats):,} chats in {(time.monotonic() - started) / 60:.0f} minutes.")


@cache
def loaded(name):
    tokenizer = AutoTokenizer.from_pretrained(name, padding_side="left")
    return tokenizer, AutoModelForCausalLM.from_pretrained(name, dtype="bfloat16" if HAS_BFLOAT else "float32")


def completions(requests):
    """Of one model, with the first request's settings."""
    (tokenizer, model), first = loaded(requests[0]["model"]), requests[0]
    chats = [request["messages"] for request in requests]
    given = tokenizer.apply_chat_template(chats, add_generation_prompt=True, padding=True, return_tensors="pt")
    settings = {"temperature": first["temperature"], "top_k": 0, "max_new_tokens": first["max_tokens"]}
    written = model.generate(**given, do_sample=True, **settings)[:, given["input_ids"].shape[1] :].tolist()
    for ids, mask in zip(written, given["attention_mask"], strict=True):
        is_whole = tokenizer.eos_token_id in ids
        message = {"role": "assistant", "content": tokenizer.decode(ids, skip_special_tokens=True)}
        count = ids.index(tokenizer.eos_token_id) if is_whole else len(ids)
        yield {
            "model": first["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": "stop" if is_whole else "length"}],
            "usage": {"prompt_tokens": int(mask.sum()), "completion_tokens": count},
        }


def serve(port):
    """OpenAI's chat completions, on loopback. Requests of about one length are answered together."""
    waiting = queue.Queue()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body, answer = self.rfile.read(int(self.headers["Content-Length"])), queue.Queue()
            waiting.put((json.loads(body), len(body), answer))
            reply = json.dumps(answer.get()).encode()
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(reply)

        def log_message(self, *_):
            pass

    ThreadingHTTPServer.request_queue_size = 256
    server, held = ThreadingHTTPServer(("127.0.0.1", int(port)), Handler), []
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print("ready", flush=True)
    torch.manual_seed(0)
    while True:
        held += [] if held else [waiting.get()]
        time.sleep(0.5)
        held += [waiting.get() for _ in range(waiting.qsize())]
        alike = (one for one in held if one[0]["model"] == held[0][0]["model"])
        batch = sorted(alike, key=lambda one: abs(one[1] - held[0][1]))[:BATCH]
        held = [one for one in held if one not in batch]
        for (*_, answer), completion in zip(batch, completions([one[0] for one in batch]), strict=True):
            answer.put(completion)


if __name__ == "__main__":
    {"train": train, "serve": serve}[sys.argv[1]](*sys.argv[2:])
