#include "tokenizer.h"

#include <unicode/unorm2.h>
#include <unicode/uregex.h>
#include <unicode/ustring.h>

#include <stdlib.h>
#include <string.h>

typedef struct Entry {
  const char *hex; /* Two digits for each byte. */
  size_t digits;
  int64_t id;
} Entry;

typedef struct Merge {
  int64_t left, right, rank, merged;
} Merge;

struct Tokenizer {
  Entry *byId, *byBytes;
  size_t entryCount;
  Merge *merges;
  size_t mergeCount;
  URegularExpression **splits; /* Each cuts the pieces of the one before it. */
  size_t splitCount;
  int normalizes, takesWholePieces;
};

static void fail(const char *what, const char *detail) {
  fprintf(stderr, "%s %s\n", what, detail);
  exit(1);
}

static void *resized(void *memory, size_t count, size_t size) {
  memory = realloc(memory, (count + 1) * size);
  if (!memory)
    fail("out of", "memory");
  return memory;
}

static void checkIcu(UErrorCode status) {
  if (U_FAILURE(status))
    fail("cannot split the text:", u_errorName(status));
}

static const char *table(const pumice_program *program, const char *key) {
  const char *text = pumice_program_metadata(program, key);
  if (!text)
    fail("write the program with write_program.py. It has no", key);
  return text;
}

void appendToken(Tokens *tokens, int64_t id) {
  if ((tokens->count & (tokens->count - 1)) == 0) /* It is full at each power of two. */
    tokens->ids = resized(tokens->ids, 2 * tokens->count, sizeof id);
  tokens->ids[tokens->count++] = id;
}

void appendNumbers(Tokens *tokens, const pumice_program *program, const char *key) {
  char *end;
  for (const char *text = table(program, key);; text = end) {
    int64_t number = strtoll(text, &end, 10);
    if (end == text)
      return;
    appendToken(tokens, number);
  }
}

static int compareEntries(const void *first, const void *second) {
  const Entry *a = first, *b = second;
  return a->digits != b->digits ? (a->digits < b->digits ? -1 : 1)
                                : memcmp(a->hex, b->hex, a->digits);
}

static int compareMerges(const void *first, const void *second) {
  const Merge *a = first, *b = second;
  int64_t order = a->left != b->left ? a->left - b->left : a->right - b->right;
  return (order > 0) - (order < 0);
}

static size_t countLines(const char *text) {
  size_t count = 0;
  for (; (text = strchr(text, '\n')); ++text)
    ++count;
  return count;
}

/* Bytes that are not UTF-8 become the replacement character. */
static UChar *toUtf16(const char *text, size_t size, int32_t *length) {
  UErrorCode status = U_ZERO_ERROR;
  UChar *units = resized(NULL, size, sizeof *units);
  u_strFromUTF8WithSub(units, (int32_t)size + 1, length, text, (int32_t)size, 0xFFFD, NULL,
                       &status);
  checkIcu(status);
  return units;
}

static void readEntries(Tokenizer *t, const char *line) {
  t->entryCount = countLines(line);
  t->byId = resized(NULL, t->entryCount, sizeof(Entry));
  for (size_t id = 0; id < t->entryCount; line += t->byId[id++].digits + 1)
    t->byId[id] = (Entry){line, strcspn(line, "\n"), (int64_t)id};
  t->byBytes =
      memcpy(resized(NULL, t->entryCount, sizeof(Entry)), t->byId, t->entryCount * sizeof(Entry));
  qsort(t->byBytes, t->entryCount, sizeof(Entry), compareEntries);
}

static void readMerges(Tokenizer *t, const pumice_program *program) {
  Tokens numbers = {0};
  appendNumbers(&numbers, program, "tokenizer.merges");
  t->mergeCount = numbers.count / 3;
  t->merges = resized(NULL, t->mergeCount, sizeof(Merge));
  for (size_t rank = 0; rank < t->mergeCount; ++rank) {
    const int64_t *ids = &numbers.ids[3 * rank];
    t->merges[rank] = (Merge){ids[0], ids[1], (int64_t)rank, ids[2]};
  }
  qsort(t->merges, t->mergeCount, sizeof(Merge), compareMerges);
  free(numbers.ids);
}

static void readSplits(Tokenizer *t, const char *line) {
  t->splitCount = countLines(line);
  t->splits = resized(NULL, t->splitCount, sizeof(URegularExpression *));
  for (size_t index = 0; index < t->splitCount; ++index, line = strchr(line, '\n') + 1) {
    UErrorCode status = U_ZERO_ERROR;
    int32_t length;
    UChar *pattern = toUtf16(line, strcspn(line, "\n"), &length);
    t->splits[index] = uregex_open(pattern, length, 0, NULL, &status);
    checkIcu(status);
    free(pattern);
  }
}

Tokenizer *createTokenizer(const pumice_program *program) {
  Tokenizer *t = resized(NULL, 1, sizeof *t);
  readEntries(t, table(program, "tokenizer.tokens"));
  readMerges(t, program);
  readSplits(t, table(program, "tokenizer.splits"));
  t->normalizes = strstr(table(program, "tokenizer.options"), "nfc") != NULL;
  t->takesWholePieces = strstr(table(program, "tokenizer.options"), "whole") != NULL;
  return t;
}

void destroyTokenizer(Tokenizer *t) {
  for (size_t index = 0; index < t->splitCount; ++index)
    uregex_close(t->splits[index]);
  free(t->splits);
  free(t->merges);
  free(t->byBytes);
  free(t->byId);
  free(t);
}

static int appendIfKnown(const Tokenizer *t, const char *hex, size_t digits, Tokens *tokens) {
  Entry key = {hex, digits, 0};
  const Entry *entry = bsearch(&key, t->byBytes, t->entryCount, sizeof key, compareEntries);
  if (entry)
    appendToken(tokens, entry->id);
  return entry != NULL;
}

/* Joins the pair of the lowest rank among the tokens from `first` on, until none has a rank. */
static void mergePairs(const Tokenizer *t, Tokens *tokens, size_t first) {
  for (;;) {
    const Merge *best = NULL;
    size_t place = 0;
    for (size_t at = first; at + 1 < tokens->count; ++at) {
      Merge key = {tokens->ids[at], tokens->ids[at + 1], 0, 0};
      const Merge *merge = bsearch(&key, t->merges, t->mergeCount, sizeof key, compareMerges);
      if (merge && (!best || merge->rank < best->rank)) {
        best = merge;
        place = at;
      }
    }
    if (!best)
      return;
    --tokens->count;
    memmove(&tokens->ids[place], &tokens->ids[place + 1],
            (tokens->count - place) * sizeof(int64_t));
    tokens->ids[place] = best->merged;
  }
}

static void encodePiece(const Tokenizer *t, const UChar *text, int32_t length, Tokens *tokens) {
  UErrorCode status = U_ZERO_ERROR;
  int32_t size;
  char *bytes = resized(NULL, (size_t)length, 3), *hex = resized(NULL, (size_t)length, 6);
  u_strToUTF8(bytes, 3 * length + 1, &size, text, length, &status);
  checkIcu(status);
  size_t first = tokens->count, digits = 2 * (size_t)size;
  for (size_t at = 0; at < digits; at += 2)
    snprintf(hex + at, 3, "%02x", (unsigned char)bytes[at / 2]);
  if (!t->takesWholePieces || !appendIfKnown(t, hex, digits, tokens)) {
    for (size_t at = 0; at < digits; at += 2)
      appendIfKnown(t, hex + at, 2, tokens);
    mergePairs(t, tokens, first);
  }
  free(hex);
  free(bytes);
}

/* Each match is a piece, and so is what lies between two. */
static void split(const Tokenizer *t, size_t level, const UChar *text, int32_t length,
                  Tokens *tokens) {
  if (length == 0)
    return;
  if (level == t->splitCount) {
    encodePiece(t, text, length, tokens);
    return;
  }
  UErrorCode status = U_ZERO_ERROR;
  URegularExpression *pattern = t->splits[level];
  int32_t done = 0;
  for (uregex_setText(pattern, text, length, &status); uregex_findNext(pattern, &status);) {
    int32_t start = uregex_start(pattern, 0, &status), end = uregex_end(pattern, 0, &status);
    split(t, level + 1, text + done, start - done, tokens);
    split(t, level + 1, text + start, end - start, tokens);
    done = end;
  }
  checkIcu(status);
  split(t, level + 1, text + done, length - done, tokens);
}

void encode(const Tokenizer *t, const char *text, Tokens *tokens) {
  int32_t length;
  UChar *units = toUtf16(text, strlen(text), &length);
  if (t->normalizes) {
    UErrorCode status = U_ZERO_ERROR;
    UChar *composed = resized(NULL, 3 * (size_t)length, sizeof *units); /* Unicode's own bound. */
    length = unorm2_normalize(unorm2_getNFCInstance(&status), units, length, composed,
                              3 * length + 1, &status);
    checkIcu(status);
    free(units);
    units = composed;
  }
  split(t, 0, units, length, tokens);
  free(units);
}

void printToken(const Tokenizer *t, int64_t id, FILE *file) {
  for (size_t at = 0; (size_t)id < t->entryCount && at < t->byId[id].digits; at += 2) {
    char digits[] = {t->byId[id].hex[at], t->byId[id].hex[at + 1], 0};
    fputc((int)strtol(digits, NULL, 16), file);
  }
}
