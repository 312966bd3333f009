#include "server/auth/token_keys.h"

#include "server/log.h"

#include <errno.h>
#include <jansson.h>
#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/param_build.h>
#include <openssl/pem.h>
#include <sodium.h>
#include <string.h>

enum {
    FILE_MAX_BYTES = 256 << 10,
    MAX_KEYS = 32, /* a token that names no key is tried with each */
    GOOD_SECRET_BYTES = 32,
    LEAST_RSA_BITS = 2048,
    NUMBER_MAX_BYTES = 2048,
};

void token_keys_deinit(TokenKeys *keys) {
    for (size_t i = 0; i < keys->count; i++) {
        sodium_memzero(keys->items[i].bytes, (size_t)keys->items[i].size);
        free(keys->items[i].bytes);
        free(keys->items[i].id);
    }
    free(keys->items);
    *keys = (TokenKeys){0};
}

static const char *add_key(TokenKeys *keys, unsigned algorithms, const char *id, Bytes bytes) {
    if (keys->count == MAX_KEYS) return "it has over 32 keys";
    TokenKey key = {algorithms, id ? strdup(id) : NULL, malloc(bytes.size), (int)bytes.size};
    if (key.bytes && (key.id || !id) && array_append(keys, key)) {
        memcpy(key.bytes, bytes.data, bytes.size);
        return NULL;
    }
    free(key.bytes);
    free(key.id);
    return "out of memory";
}

/* Each reader adds the file's keys, and gives NULL or what is wrong with the file. */
typedef const char *Reader(Bytes file, TokenKeys *keys);

static const char *read_secret(Bytes file, TokenKeys *keys) {
    if (file.size == 0) return "it is empty";
    if (memmem(file.data, file.size, "-----BEGIN ", strlen("-----BEGIN ")))
        return "it holds a PEM key, and no secret; give public keys to --token-keys";
    if (file.size < GOOD_SECRET_BYTES)
        log_line("the secret for tokens has only %zu bytes; use %d random ones or more", file.size,
                 GOOD_SECRET_BYTES);
    return add_key(keys, 1U << JWT_ALG_HS256, NULL, file);
}

static unsigned algorithms_of(const EVP_PKEY *key) {
    if (EVP_PKEY_is_a(key, "RSA") && EVP_PKEY_get_bits(key) >= LEAST_RSA_BITS)
        return 1U << JWT_ALG_RS256 | 1U << JWT_ALG_RS384 | 1U << JWT_ALG_RS512;
    char curve[32];
    if (!EVP_PKEY_is_a(key, "EC") || !EVP_PKEY_get_group_name(key, curve, sizeof curve, NULL)) return 0;
    return strcmp(curve, SN_X9_62_prime256v1) == 0 ? 1U << JWT_ALG_ES256
           : strcmp(curve, SN_secp384r1) == 0      ? 1U << JWT_ALG_ES384
           : strcmp(curve, SN_secp521r1) == 0      ? 1U << JWT_ALG_ES512
                                                   : 0;
}

/* Frees `key`, which is NULL if it could not be decoded. */
static const char *add_public_key(TokenKeys *keys, EVP_PKEY *key, const char *id) {
    if (!key) return "a key in it is damaged";
    const char *flaw = "a key in it is neither RSA of 2048 bits or more, nor EC on P-256, P-384 or P-521";
    BIO *pem = BIO_new(BIO_s_mem());
    if (algorithms_of(key) && pem && PEM_write_bio_PUBKEY(pem, key)) {
        char *text;
        long size = BIO_get_mem_data(pem, &text);
        flaw = add_key(keys, algorithms_of(key), id, (Bytes){text, (size_t)size});
    }
    BIO_free(pem);
    EVP_PKEY_free(key);
    return flaw;
}

static const char *add_pem_block(TokenKeys *keys, const char *label, const unsigned char *der, long size) {
    if (strcmp(label, PEM_STRING_PUBLIC) == 0)
        return add_public_key(keys, d2i_PUBKEY(NULL, &der, size), NULL);
    if (strcmp(label, PEM_STRING_RSA_PUBLIC) == 0)
        return add_public_key(keys, d2i_PublicKey(EVP_PKEY_RSA, NULL, &der, size), NULL);
    if (strcmp(label, PEM_STRING_X509) != 0)
        return "it may hold only public keys and certificates; `openssl pkey -pubout` gives a private key's";
    X509 *certificate = d2i_X509(NULL, &der, size);
    const char *flaw = add_public_key(keys, certificate ? X509_get_pubkey(certificate) : NULL, NULL);
    X509_free(certificate);
    return flaw;
}

static const char *read_pem(Bytes file, TokenKeys *keys) {
    BIO *input = BIO_new_mem_buf(file.data, (int)file.size);
    const char *flaw = input ? NULL : "out of memory";
    char *label, *header;
    unsigned char *der;
    for (long size; !flaw && PEM_read_bio(input, &label, &header, &der, &size);) {
        flaw = add_pem_block(keys, label, der, size);
        OPENSSL_free(label);
        OPENSSL_free(header);
        OPENSSL_clear_free(der, (size_t)size);
    }
    if (!flaw && ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE)
        flaw = "a key in it is damaged";
    BIO_free(input);
    return flaw;
}

static const char *member(const json_t *key, const char *name) {
    const char *text = json_string_value(json_object_get(key, name));
    return text ? text : "";
}

/* Decodes a member into `out`, and gives its size; 0 if it is missing or damaged. */
static size_t decode_member(const json_t *key, const char *name, unsigned char *out, size_t capacity) {
    const char *text = member(key, name);
    size_t size;
    int failed = sodium_base642bin(out, capacity, text, strlen(text), "=", &size, NULL,
                                   sodium_base64_VARIANT_URLSAFE_NO_PADDING);
    return failed ? 0 : size;
}

static EVP_PKEY *key_from(const char *kind, OSSL_PARAM_BLD *builder) {
    OSSL_PARAM *params = OSSL_PARAM_BLD_to_param(builder);
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_name(NULL, kind, NULL);
    EVP_PKEY *key = NULL;
    if (params && context && EVP_PKEY_fromdata_init(context) > 0)
        EVP_PKEY_fromdata(context, &key, EVP_PKEY_PUBLIC_KEY, params);
    EVP_PKEY_CTX_free(context);
    OSSL_PARAM_free(params);
    return key;
}

static BIGNUM *number_member(const json_t *key, const char *name) {
    unsigned char bytes[NUMBER_MAX_BYTES];
    size_t size = decode_member(key, name, bytes, sizeof bytes);
    return size ? BN_bin2bn(bytes, (int)size, NULL) : NULL;
}

static EVP_PKEY *rsa_web_key(const json_t *web_key, OSSL_PARAM_BLD *builder) {
    BIGNUM *modulus = number_member(web_key, "n"), *exponent = number_member(web_key, "e");
    bool is_whole = modulus && exponent && OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_N, modulus) &&
                    OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_E, exponent);
    EVP_PKEY *key = is_whole ? key_from("RSA", builder) : NULL;
    BN_free(modulus);
    BN_free(exponent);
    return key;
}

static EVP_PKEY *ec_web_key(const json_t *web_key, OSSL_PARAM_BLD *builder) {
    unsigned char point[NUMBER_MAX_BYTES] = {POINT_CONVERSION_UNCOMPRESSED};
    size_t size = 1 + decode_member(web_key, "x", point + 1, sizeof point - 1);
    size += decode_member(web_key, "y", point + size, sizeof point - size);
    bool is_whole =
        OSSL_PARAM_BLD_push_utf8_string(builder, OSSL_PKEY_PARAM_GROUP_NAME, member(web_key, "crv"), 0) &&
        OSSL_PARAM_BLD_push_octet_string(builder, OSSL_PKEY_PARAM_PUB_KEY, point, size);
    return is_whole ? key_from("EC", builder) : NULL;
}

/* A provider's set may also have keys for encryption, or of other kinds, which RFC 7517 says to pass over. */
static const char *add_web_key(TokenKeys *keys, const json_t *web_key) {
    bool is_rsa = strcmp(member(web_key, "kty"), "RSA") == 0;
    if ((!is_rsa && strcmp(member(web_key, "kty"), "EC") != 0) || strcmp(member(web_key, "use"), "enc") == 0)
        return NULL;
    OSSL_PARAM_BLD *builder = OSSL_PARAM_BLD_new();
    if (!builder) return "out of memory";
    EVP_PKEY *key = (is_rsa ? rsa_web_key : ec_web_key)(web_key, builder);
    OSSL_PARAM_BLD_free(builder);
    return add_public_key(keys, key, json_string_value(json_object_get(web_key, "kid")));
}

static const char *read_public(Bytes file, TokenKeys *keys) {
    if (file.size >= 3 && memcmp(file.data, "\xef\xbb\xbf", 3) == 0) file = bytes_after(file, 3);
    json_t *set = json_loadb(file.data, file.size, 0, NULL);
    const json_t *list = json_object_get(set, "keys");
    const char *flaw = !set ? read_pem(file, keys) : !list ? add_web_key(keys, set) : NULL;
    for (size_t i = 0; !flaw && i < json_array_size(list); i++)
        flaw = add_web_key(keys, json_array_get(list, i));
    json_decref(set);
    ERR_clear_error(); /* or TLS would take these for its own */
    return flaw || keys->count > 0 ? flaw : "it has no RSA or EC public key, as PEM or as a JSON Web Key Set";
}

static Status read_file(const char *flag, const char *path, Reader *reader, TokenKeys *keys, Error *error) {
    char *bytes = malloc(FILE_MAX_BYTES + 1);
    FILE *file = bytes ? fopen(path, "rbe") : NULL;
    size_t size = file ? fread(bytes, 1, FILE_MAX_BYTES + 1, file) : 0;
    TokenKeys found = {0};
    const char *flaw = !file || ferror(file)   ? strerror(errno)
                       : size > FILE_MAX_BYTES ? "it has over 256 KiB"
                                               : reader((Bytes){bytes, size}, &found);
    if (file) (void)fclose(file);
    if (bytes) sodium_memzero(bytes, size);
    free(bytes);
    token_keys_deinit(flaw ? &found : keys);
    if (flaw) return error_set(error, ERR_BAD_REQUEST, "cannot use %s %s: %s", flag, path, flaw);
    *keys = found;
    return STATUS_OK;
}

Status token_keys_read_secret(const char *path, TokenKeys *keys, Error *error) {
    return read_file("--token-secret", path, read_secret, keys, error);
}

Status token_keys_read_public(const char *path, TokenKeys *keys, Error *error) {
    return read_file("--token-keys", path, read_public, keys, error);
}
