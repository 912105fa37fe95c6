// A FIDO token in software, as a library for OpenSSH. It makes Ed25519 keys, whose handle is the private key itself.
#include <openssl/evp.h>
#include <openssl/rand.h>
#include <openssl/sha.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { KEY_BYTES = 32, SIGNATURE_BYTES = 64, HASH_BYTES = 32 };

struct bytes {
    uint8_t *start;
    size_t length;
};

struct enrolment {
    // Version 10 of the interface has this field first.
    uint8_t flags;
    struct bytes public_key, handle, signature, certificate, authenticator_data;
};

struct signature {
    uint8_t flags;
    uint32_t counter;
    struct bytes r, s;
};

uint32_t sk_api_version(void) { return 0x000a0000; }

int sk_enroll(uint32_t algorithm, const uint8_t *challenge, size_t challenge_length, const char *application,
              uint8_t flags, const char *pin, void *options, struct enrolment **result) {
    struct enrolment *made = *result = calloc(1, sizeof *made);
    made->flags = flags;
    made->handle = (struct bytes){malloc(KEY_BYTES), KEY_BYTES};
    made->public_key = (struct bytes){malloc(KEY_BYTES), KEY_BYTES};
    made->signature = (struct bytes){calloc(1, 1), 0};
    RAND_bytes(made->handle.start, KEY_BYTES);
    EVP_PKEY *key = EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, NULL, made->handle.start, KEY_BYTES);
    return EVP_PKEY_get_raw_public_key(key, made->public_key.start, &made->public_key.length) ? 0 : -1;
}

int sk_sign(uint32_t algorithm, const uint8_t *data, size_t length, const char *application, const uint8_t *handle,
            size_t handle_length, uint8_t flags, const char *pin, void *options, struct signature **result) {
    // The application's hash, the flags, a counter of four bytes, and the data's hash.
    uint8_t message[HASH_BYTES + 5 + HASH_BYTES] = {[HASH_BYTES] = flags};
    SHA256((const uint8_t *)application, strlen(application), message);
    SHA256(data, length, message + HASH_BYTES + 5);
    struct signature *made = *result = calloc(1, sizeof *made);
    made->flags = flags;
    made->r = (struct bytes){malloc(SIGNATURE_BYTES), SIGNATURE_BYTES};
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    EVP_PKEY *key = EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, NULL, handle, handle_length);
    EVP_DigestSignInit(context, NULL, NULL, NULL, key);
    return EVP_DigestSign(context, made->r.start, &made->r.length, message, sizeof message) ? 0 : -1;
}

int sk_load_resident_keys(const char *pin, void *options, void *keys, size_t *count) { return -2; }
