/* Names as a person wrote them. UTF-8 stays as it is; control characters, direction marks and invalid bytes do not. */
#pragma once

#include "base/text.h"

/* The length of the character at the start of `bytes`, which is not empty, or 0 if it cannot be shown. */
size_t readable_length(struct slice bytes);
bool readable_is_whole(struct slice bytes);
/* With backslashes, double quotes and what cannot be shown escaped as text_append_quoted does it, without the quotes.
 */
void readable_append(struct text *to, struct slice bytes);
/* At most `most_bytes` from the start, without half a character at the end. */
struct slice readable_cut(struct slice bytes, size_t most_bytes);
/* The columns that readable text takes on a terminal. */
size_t readable_width(struct slice text);
/* Readable text with every byte beyond ASCII as \xNN. */
void readable_append_as_ascii(struct text *to, struct slice text);
/* As one word of a POSIX shell's command line. It must be readable. */
void readable_append_for_shell(struct text *to, struct slice word);
