/* Byte-level byte-pair encoding, from the tables that write_program.py stores in a program. */
#ifndef TOKENIZER_H
#define TOKENIZER_H

#include <pumice/pumice.h>

#include <stdio.h>

typedef struct Tokens {
  int64_t *ids;
  size_t count;
} Tokens;

typedef struct Tokenizer Tokenizer;

Tokenizer *createTokenizer(const pumice_program *program);
void destroyTokenizer(Tokenizer *tokenizer);

/* Appends the tokens of UTF-8 text. Text that spells a special token stays text. */
void encode(const Tokenizer *tokenizer, const char *text, Tokens *tokens);
/* Writes a token's bytes. A special token has none. */
void printToken(const Tokenizer *tokenizer, int64_t id, FILE *file);

void appendToken(Tokens *tokens, int64_t id);
/* Appends the numbers in the program's metadata under `key`. */
void appendNumbers(Tokens *tokens, const pumice_program *program, const char *key);

#endif
