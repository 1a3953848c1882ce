"""The chat example in C, and what quantizing costs its model."""

import subprocess
import sys

import pytest
import tokenizers
import torch
import transformers
import write_program
from harness import ROOT

import pumice

TEMPLATE = (
    "{% for m in messages %}<|start|>{{ m.role }}:\n{{ m.content }}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant:\n{% endif %}"
)
QUESTIONS = ["We're 1863  years on,\tnaïve 世界 🙂 ", "And   the nation's dead?"]


@pytest.fixture(scope="module")
def chat(tmp_path_factory):
    """Runs the example, and gives its exit status and the lines that it printed."""
    program, library = tmp_path_factory.mktemp("chat") / "chat", ROOT / "build/runtime"
    sources = sorted((ROOT / "examples/chat").glob("*.c"))
    flags = [f"-I{ROOT}/runtime/include", f"-L{library}", f"-Wl,-rpath,{library}"]
    flags += [f"-I{sys.prefix}/include", f"-L{sys.prefix}/lib", f"-Wl,-rpath,{sys.prefix}/lib"]
    command = ["cc", "-std=c99", "-Wall", "-Wextra", "-Werror", *sources, *flags, "-o", program]
    subprocess.run([*command, "-lpumice", "-licui18n", "-licuuc"], check=True)

    def run(questions, *arguments):
        text = "".join(f"{question}\n" for question in questions).encode()
        done = subprocess.run([program, *map(str, arguments)], input=text, capture_output=True)
        return done.returncode, done.stdout.decode(errors="replace"), done.stderr.decode()

    return run


def ids_in(printed):
    return [list(map(int, line.split())) for line in printed.splitlines()]


def greedy_answers(model, tokenizer, questions, count):
    """PyTorch's answer to each question in one conversation, without its stop token."""
    text, answers = [], []
    for question in questions:
        before = [{"role": "user", "content": "?"}, {"role": "assistant", "content": "\0"}]
        messages = [*(before if text else []), {"role": "user", "content": question}]
        turn = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
        text += tokenizer.encode(turn.rpartition("\0")[2], add_special_tokens=False)
        ids = torch.tensor([text])
        # Without a mask, `generate` would take the end-of-turn tokens for padding.
        mask = torch.ones_like(ids)
        whole = model.generate(ids, attention_mask=mask, do_sample=False, max_new_tokens=count)
        answers.append(
            [id for id in whole[0, len(text) :].tolist() if id != tokenizer.eos_token_id]
        )
        text += answers[-1]
    return answers


def write(model, tokenizer, context, path, **options):
    tables = write_program.tokenizer_tables(tokenizer) | write_program.template_tables(tokenizer)
    pumice.language.lower(model, context, metadata=tables, **options).save(path)
    return path


def small_tokenizer():
    steps = tokenizers.pre_tokenizers
    backend = tokenizers.Tokenizer(tokenizers.models.BPE())
    backend.pre_tokenizer = steps.Sequence([steps.Digits(True), steps.ByteLevel(False)])
    backend.decoder = tokenizers.decoders.ByteLevel()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=500,
        special_tokens=["<|start|>", "<|end|>"],
        initial_alphabet=steps.ByteLevel.alphabet(),
    )
    backend.train([str(ROOT / "examples/chat/gettysburg.txt")], trainer)
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, eos_token="<|end|>", chat_template=TEMPLATE
    )


def test_the_example_holds_a_conversation_as_pytorch_does(chat, tmp_path):
    tokenizer = small_tokenizer()
    config = transformers.LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=32,
        intermediate_size=48,
        num_hidden_layers=1,
        num_attention_heads=2,
        initializer_range=0.3,
        eos_token_id=tokenizer.eos_token_id,
    )
    model = transformers.LlamaForCausalLM(config).eval()
    program = write(model, tokenizer, 160, tmp_path / "chat.pumice", prompt_length=16)
    expected = greedy_answers(model, tokenizer, QUESTIONS, 12)

    status, printed, complaint = chat([QUESTIONS[0], "7" * 160, QUESTIONS[1]], "-in12", program)
    assert ids_in(printed) == expected
    assert status == 1 and "are left" in complaint
    text = tokenizer.decode(expected[0], skip_special_tokens=True)
    assert chat(QUESTIONS[:1], "-n12", program) == (0, text + "\n", "")
    drawn = [chat(QUESTIONS[:1], "-in12", "-t2", "-k40", "-s", seed, program) for seed in (1, 1, 2)]
    assert drawn[0] == drawn[1] != drawn[2]


@pytest.mark.slow
@pytest.mark.network
def test_the_example_gives_pytorchs_greedy_tokens_for_smollm2(chat, tmp_path):
    from chat import QUESTION, load_model

    model, tokenizer = load_model(), transformers.AutoTokenizer.from_pretrained(write_program.MODEL)
    program = write(model, tokenizer, 256, tmp_path / "chat.pumice", target="native")
    questions = [QUESTION, QUESTIONS[0]]
    status, printed, _ = chat(questions, "-in32", program)
    assert (status, ids_in(printed)) == (0, greedy_answers(model, tokenizer, questions, 32))


@pytest.mark.slow
@pytest.mark.network
def test_quantized_smollm2_is_small_and_nearly_as_good():
    import quality

    rises = dict(quality.measure(["int8", "int4", "calibrated int4"]))
    assert rises["int8"].rise <= 0.02
    assert rises["int4"].rise <= 0.10
    assert rises["calibrated int4"].rise <= 0.05
    assert rises["int4"].file_bytes <= 92e6
