/* Answers each line of standard input, with a program from write_program.py. */
#define _POSIX_C_SOURCE 200809L
#include "tokenizer.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char kUsage[] =
    "usage: chat [-t TEMPERATURE] [-k TOP_K] [-p TOP_P] [-s SEED] [-n TOKENS] [-i] PROGRAM\n"
    "  -n limits each answer, and -i prints the tokens' numbers in place of their text\n";

typedef struct Chat {
  pumice_program *program;
  pumice_instance *instance;
  Tokenizer *tokenizer;
  float temperature, topP;
  int64_t topK, longestAnswer;
  int printsIds;
  size_t context, longestPrompt;
  Tokens stops;
  /* The conversation so far, of which the cache holds the first `cached` tokens. */
  Tokens text;
  size_t cached;
} Chat;

static void check(pumice_status status) {
  if (status != PUMICE_OK) {
    fprintf(stderr, "%s\n", pumice_last_error());
    exit(1);
  }
}

static pumice_value scalar(pumice_dtype dtype, const void *data) {
  return (pumice_value){
      .kind = PUMICE_TENSOR, .dtype = dtype, .data = data, .size = pumice_dtype_size(dtype)};
}

/* Reads what the cache lacks, and gives the token that the device chose to follow it. */
static int64_t nextToken(Chat *chat) {
  pumice_value token = {0};
  do {
    size_t count = chat->text.count - chat->cached;
    count = count < chat->longestPrompt ? count : chat->longestPrompt;
    int64_t shape = (int64_t)count;
    pumice_value inputs[] = {{.kind = PUMICE_TENSOR,
                              .dtype = PUMICE_INT64,
                              .rank = 1,
                              .shape = &shape,
                              .data = chat->text.ids + chat->cached,
                              .size = count * sizeof(int64_t)},
                             {.kind = PUMICE_INTEGER, .integer = (int64_t)chat->cached},
                             scalar(PUMICE_FLOAT32, &chat->temperature),
                             scalar(PUMICE_INT64, &chat->topK),
                             scalar(PUMICE_FLOAT32, &chat->topP)};
    check(pumice_instance_select(chat->instance, count == 1 ? "step" : "prompt"));
    for (size_t index = 0; index < sizeof inputs / sizeof *inputs; ++index)
      check(pumice_instance_set_input(chat->instance, index, &inputs[index]));
    check(pumice_instance_run(chat->instance));
    check(pumice_instance_get_output(chat->instance, 0, &token));
    chat->cached += count;
  } while (chat->cached < chat->text.count);
  return *(const int64_t *)token.data;
}

static int isStop(const Chat *chat, int64_t token) {
  for (size_t index = 0; index < chat->stops.count; ++index)
    if (chat->stops.ids[index] == token)
      return 1;
  return 0;
}

/* Gives 0, with the conversation as it was, if the question does not fit. */
static int answer(Chat *chat, const char *question) {
  size_t before = chat->text.count;
  appendNumbers(&chat->text, chat->program, before == 0 ? "chat.opening" : "chat.after_answer");
  encode(chat->tokenizer, question, &chat->text);
  appendNumbers(&chat->text, chat->program, "chat.after_question");
  if (chat->text.count >= chat->context) {
    fprintf(stderr, "That needs %zu tokens, and %zu are left.\n", chat->text.count - before + 1,
            chat->context - before);
    chat->text.count = before;
    return 0;
  }
  for (int64_t count = 0; count < chat->longestAnswer && chat->text.count < chat->context;
       ++count) {
    int64_t token = nextToken(chat);
    if (isStop(chat, token))
      break;
    appendToken(&chat->text, token);
    if (chat->printsIds)
      printf("%" PRId64 " ", token);
    else
      printToken(chat->tokenizer, token, stdout);
    fflush(stdout);
  }
  printf("\n");
  fflush(stdout);
  return 1;
}

static void load(Chat *chat, const char *path) {
  pumice_program *whole;
  check(pumice_program_load_file(path, NULL, &whole));
  check(pumice_program_entry_point(whole, "prompt", &chat->program));
  pumice_program_destroy(whole);
  check(pumice_instance_create(chat->program, NULL, &chat->instance));
  chat->tokenizer = createTokenizer(chat->program);
  appendNumbers(&chat->stops, chat->program, "language.stop_tokens");
  chat->context = strtoull(pumice_program_metadata(chat->program, "language.context"), NULL, 10);
  chat->longestPrompt = (size_t)pumice_program_input(chat->program, 0)->max_shape[0];
}

static double numberFrom(const char *text, double lowest, double highest) {
  char *end;
  double number = strtod(text, &end);
  if (end == text || *end || !(number >= lowest && number <= highest)) {
    fprintf(stderr, "expected a number from %g to %g, not '%s'\n", lowest, highest, text);
    exit(2);
  }
  return number;
}

int main(int argc, char **argv) {
  Chat chat = {.topP = 1, .longestAnswer = INT64_MAX};
  double seed = -1;
  int option;
  while ((option = getopt(argc, argv, "t:k:p:s:n:i")) != -1 && option != '?') {
    if (option == 't')
      chat.temperature = (float)numberFrom(optarg, 0, 1e6);
    else if (option == 'k')
      chat.topK = (int64_t)numberFrom(optarg, 0, 1e15);
    else if (option == 'p')
      chat.topP = (float)numberFrom(optarg, 1e-30, 1);
    else if (option == 's')
      seed = numberFrom(optarg, 0, 1e15);
    else if (option == 'n')
      chat.longestAnswer = (int64_t)numberFrom(optarg, 1, 1e15);
    else
      chat.printsIds = 1;
  }
  if (option == '?' || optind + 1 != argc) {
    fputs(kUsage, stderr);
    return 2;
  }
  load(&chat, argv[optind]);
  if (seed >= 0)
    check(pumice_instance_set_seed(chat.instance, (uint64_t)seed));

  char *line = NULL;
  size_t capacity = 0;
  int status = 0;
  while (getline(&line, &capacity, stdin) >= 0) {
    line[strcspn(line, "\r\n")] = 0;
    if (*line && !answer(&chat, line))
      status = 1;
  }
  free(line);
  free(chat.text.ids);
  free(chat.stops.ids);
  destroyTokenizer(chat.tokenizer);
  pumice_instance_destroy(chat.instance);
  pumice_program_destroy(chat.program);
  return status;
}
