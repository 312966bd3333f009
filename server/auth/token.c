#include "server/auth/token.h"

#include "core/base/byte_buffer.h"
#include "core/base/environment.h"

#include <jansson.h>
#include <openssl/err.h>
#include <string.h>

enum {
    TOKEN_MAX_BYTES = 16 << 10,
    SUBJECT_MAX_BYTES = 255,
    CLAIMS_MAX_DEPTH = 16,
    EARLY_SECONDS = 5, /* by which the issuer's clock may be ahead of ours */
};

#define LAST_SECOND 9e9 /* in 2255, and so within 63 bits of nanoseconds */

/* Three parts in Base64url. libjwt passes over any other character. */
static bool is_well_formed(Bytes token) {
    size_t dots = 0;
    for (size_t i = 0; i < token.size; i++) {
        char c = token.data[i];
        dots += c == '.';
        if (c != '.' && c != '-' && c != '_' && (c < '0' || c > '9') && (c < 'a' || c > 'z') &&
            (c < 'A' || c > 'Z'))
            return false;
    }
    return dots == 2;
}

/* The token, decoded with one of the keys that is for its algorithm; or NULL. */
static jwt_t *verify_with(const TokenKeys *keys, const char *token, jwt_t *unverified) {
    /* Without a key, jwt_get_alg always says "none". */
    jwt_alg_t algorithm = jwt_str_alg(jwt_get_header(unverified, "alg"));
    const char *id = jwt_get_header(unverified, "kid");
    for (size_t i = 0; i < keys->count; i++) {
        const TokenKey *key = &keys->items[i];
        if (!(key->algorithms & 1U << algorithm) || (id && key->id && strcmp(id, key->id) != 0)) continue;
        jwt_t *verified = NULL;
        int failure = jwt_decode(&verified, token, key->bytes, key->size);
        ERR_clear_error(); /* or TLS would take these for its own */
        if (!failure) return verified;
    }
    return NULL;
}

/* The claims of a token whose signature is good. NULL, with `*flaw` set, for any other. */
static json_t *signed_claims(const TokenPolicy *policy, const char *token, bool *is_by_secret,
                             const char **flaw) {
    jwt_t *unverified = NULL;
    *flaw = "is damaged, or its algorithm is none of HS256, RS256, RS384, RS512, ES256, ES384 and ES512";
    if (jwt_decode(&unverified, token, NULL, 0)) return NULL;
    jwt_t *verified = verify_with(&policy->secret, token, unverified);
    *is_by_secret = verified != NULL;
    if (!verified) verified = verify_with(&policy->public_keys, token, unverified);
    jwt_free(unverified);
    *flaw = "is not signed by any of this server's keys";
    if (!verified) return NULL;
    char *extensions = jwt_get_headers_json(verified, "crit");
    char *text = extensions ? NULL : jwt_get_grants_json(verified, NULL);
    json_t *claims = text ? json_loads(text, 0, NULL) : NULL;
    *flaw = extensions ? "needs extensions (`crit`) that this server lacks" : "is damaged";
    free(extensions);
    free(text);
    jwt_free(verified);
    return claims;
}

static bool is_text(const json_t *claim, const char *text) {
    return json_is_string(claim) && strcmp(json_string_value(claim), text) == 0;
}

static bool names_audience(const json_t *claim, const char *audience) {
    for (size_t i = 0; i < json_array_size(claim); i++)
        if (is_text(json_array_get(claim, i), audience)) return true;
    return is_text(claim, audience);
}

static const char *flaw_in(const TokenPolicy *policy, const json_t *claims, bool is_by_secret, double now) {
    const json_t *expiry = json_object_get(claims, "exp"), *start = json_object_get(claims, "nbf");
    const json_t *audience = json_object_get(claims, "aud");
    size_t subject_size = json_string_length(json_object_get(claims, "sub"));
    if (!json_is_number(expiry)) return "has no `exp`, as a number";
    if (json_number_value(expiry) <= now) return "has expired";
    if (start && !json_is_number(start)) return "has an `nbf` that is no number";
    if (start && json_number_value(start) > now + EARLY_SECONDS) return "is not valid yet (`nbf`)";
    if (subject_size == 0 || subject_size > SUBJECT_MAX_BYTES)
        return "has no `sub`, as text of 1 to 255 bytes";
    if (policy->issuer && !is_text(json_object_get(claims, "iss"), policy->issuer))
        return "is not from this server's issuer (`iss`, --token-issuer)";
    if (policy->audience && !names_audience(audience, policy->audience))
        return "is not for this server's audience (`aud`, --token-audience)";
    /* A provider signs the tokens of all its customers' applications with the same keys. */
    if (!policy->audience && audience && !is_by_secret)
        return "is for an audience (`aud`), and this server has no --token-audience";
    return NULL;
}

static void pack_text(msgpack_packer *packer, const char *text) {
    msgpack_pack_str_with_body(packer, text, strlen(text));
}

/* A null member is left out, so that it counts as a claim that the token lacks. False if it nests too deeply.
 */
static bool pack_claim(msgpack_packer *packer, json_t *claim, int depth) {
    bool fits = depth <= CLAIMS_MAX_DEPTH;
    const char *name;
    json_t *item;
    switch (json_typeof(claim)) {
    case JSON_OBJECT: {
        size_t count = 0;
        json_object_foreach(claim, name, item) count += !json_is_null(item);
        msgpack_pack_map(packer, count);
        json_object_foreach(claim, name, item) {
            if (json_is_null(item)) continue;
            pack_text(packer, name);
            fits = fits && pack_claim(packer, item, depth + 1);
        }
        break;
    }
    case JSON_ARRAY:
        msgpack_pack_array(packer, json_array_size(claim));
        for (size_t i = 0; fits && i < json_array_size(claim); i++)
            fits = pack_claim(packer, json_array_get(claim, i), depth + 1);
        break;
    case JSON_STRING: pack_text(packer, json_string_value(claim)); break;
    case JSON_INTEGER: msgpack_pack_int64(packer, json_integer_value(claim)); break;
    case JSON_REAL: msgpack_pack_double(packer, json_real_value(claim)); break;
    case JSON_TRUE: msgpack_pack_true(packer); break;
    case JSON_FALSE: msgpack_pack_false(packer); break;
    case JSON_NULL: msgpack_pack_nil(packer); break;
    }
    return fits;
}

static Status refuse(const char *flaw, Error *error) {
    return error_set(error, ERR_DENIED, "the token %s", flaw);
}

static Status make_login(json_t *claims, Login *out, Error *error) {
    ByteBuffer packed = {0};
    msgpack_packer packer = byte_buffer_packer(&packed);
    bool fits = pack_claim(&packer, claims, 0);
    double expiry = json_number_value(json_object_get(claims, "exp"));
    *out = (Login){.role = ROLE_NONE};
    if (fits && !packed.failed)
        *out = login_of_token(bytes_of(json_string_value(json_object_get(claims, "sub"))),
                              byte_buffer_bytes(&packed),
                              (int64_t)((expiry < LAST_SECOND ? expiry : LAST_SECOND) * NS_PER_SECOND));
    byte_buffer_deinit(&packed);
    if (!fits) return refuse("has claims that nest over 16 deep", error);
    return out->claims ? STATUS_OK : error_set(error, ERR_LIMIT, "the server has no memory for the token");
}

Status token_check(const TokenPolicy *policy, Bytes token, int64_t now_ns, Login *out, Error *error) {
    char text[TOKEN_MAX_BYTES + 1];
    if (token.size > TOKEN_MAX_BYTES)
        return error_set(error, ERR_LIMIT, "a token has at most %d bytes", TOKEN_MAX_BYTES);
    if (!is_well_formed(token))
        return refuse("is no JSON Web Token, which has three parts in Base64url between dots", error);
    memcpy(text, token.data, token.size);
    text[token.size] = '\0';
    const char *flaw;
    bool is_by_secret;
    json_t *claims = signed_claims(policy, text, &is_by_secret, &flaw);
    if (claims) flaw = flaw_in(policy, claims, is_by_secret, (double)now_ns / NS_PER_SECOND);
    Status status = flaw ? refuse(flaw, error) : make_login(claims, out, error);
    json_decref(claims);
    return status;
}
