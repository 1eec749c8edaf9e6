#include "tracer/record/privacy.h"

#include <string.h>

static const char *const secret_words[] = {
    "token",  "secret", "passw", "passphrase", "credential", "auth",
    "apikey", "_key",   "-key",  "cookie",     "private",    NULL,
};

// How the tokens of Hugging Face, OpenAI, GitHub, GitLab, Slack, NVIDIA and AWS begin, and JWTs.
static const char *const token_prefixes[] = {
    "hf_",    "sk-", "ghp_",   "gho_", "ghs_", "github_pat_",
    "glpat-", "xox", "nvapi-", "AKIA", "eyJ",  NULL,
};

static const char *const recorded_prefixes[] = {
    "LD_",           "CUDA",
    "CUDNN",         "CUBLAS",
    "CUFFT",         "CUSPARSE",
    "CUSOLVER",      "NCCL_",
    "NVIDIA_",       "PYTORCH_",
    "TORCH_",        "XLA_",
    "JAX_",          "TF_",
    "CUPY_",         "TRITON_",
    "JULIA_CUDA",    "CONDA_PREFIX=",
    "VIRTUAL_ENV=",  "RANK=",
    "LOCAL_RANK=",   "WORLD_SIZE=",
    "SLURM_PROCID=", "SLURM_JOB_GPUS=",
    "SLURM_JOB_ID=", "OMPI_COMM_WORLD_RANK=",
    "PMI_RANK=",     NULL,
};

// The shim's copy of libc has no ctype tables in the program's threads, so no strcasestr.
static bool starts_with_word(const char *text, size_t length, const char *word) {
    size_t i = 0;
    while (i < length && word[i] &&
           (text[i] >= 'A' && text[i] <= 'Z' ? text[i] | ' ' : text[i]) == word[i])
        i++;
    return word[i] == '\0';
}

bool contains_word(const char *text, size_t length, const char *const *words) {
    for (; *words; words++)
        for (size_t at = 0; at < length; at++)
            if (starts_with_word(text + at, length - at, *words))
                return true;
    return false;
}

bool variable_is_recorded(const char *variable) {
    for (const char *const *prefix = recorded_prefixes; *prefix; prefix++)
        if (strncmp(variable, *prefix, strlen(*prefix)) == 0)
            // Terraform's variables begin as TensorFlow's do.
            return strncmp(variable, "LD_AUDIT=", strlen("LD_AUDIT=")) != 0 &&
                   strncmp(variable, "TF_VAR_", strlen("TF_VAR_")) != 0;
    return false;
}

static bool is_token(const char *text) {
    enum { SHORTEST = 20 };
    static const char letters[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-";
    for (const char *const *prefix = token_prefixes; *prefix; prefix++)
        if (strncmp(text, *prefix, strlen(*prefix)) == 0 && strspn(text, letters) >= SHORTEST)
            return true;
    return false;
}

static bool names_secret(const char *word, size_t length) {
    bool ends_in_key = length >= 3 && starts_with_word(word + length - 3, 3, "key");
    return ends_in_key || contains_word(word, length, secret_words);
}

// How much of the text comes before the first thing that may be a secret.
static size_t public_length(const char *text, const char *previous) {
    if (previous && *previous == '-' && !strchr(previous, '=') &&
        names_secret(previous, strlen(previous)))
        return 0;
    // One argument can be a whole script, so every word of it is looked at.
    for (const char *word = text; *word;) {
        size_t length = strcspn(word, " \t\n=:");
        const char *after = word + length;
        bool takes_value = *after && (*word == '-' || strchr("=:", after[strspn(after, " ")]));
        if (is_token(word + strspn(word, "'\"")))
            return (size_t)(word - text);
        if (takes_value && names_secret(word, length))
            return (size_t)(after + 1 - text);
        if (strncmp(after, "://", 3) == 0 && memchr(after + 3, '@', strcspn(after + 3, "/ ")))
            return (size_t)(after + 3 - text);
        word = after + (*after != '\0');
    }
    return strlen(text);
}

size_t copy_masked(char *to, size_t size, const char *text, const char *previous) {
    static const char mask[] = "***";
    size_t length = public_length(text, previous);
    const char *ending = text[length] ? mask : "";
    if (length > size - sizeof mask) {
        length = size - sizeof mask;
        ending = "...";
    }
    return (size_t)(stpcpy(mempcpy(to, text, length), ending) - to);
}
