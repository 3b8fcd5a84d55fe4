"""`sign CARD ALGORITHM` prints the signed card and the public key. `verify CARD JWKS` prints whether it holds."""

import json
import sys

from a2a.types import AgentCard
from a2a.utils.signing import SignatureVerificationError, create_agent_card_signer, create_signature_verifier
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat
from google.protobuf.json_format import MessageToDict, Parse
from jwt import PyJWKSet


def sign(card: AgentCard, algorithm: str) -> dict[str, object]:
    keys: dict[str, ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey | ed25519.Ed25519PrivateKey] = {
        "ES256": ec.generate_private_key(ec.SECP256R1()),
        "RS256": rsa.generate_private_key(65537, 2048),
        "EdDSA": ed25519.Ed25519PrivateKey.generate(),
    }
    private = keys[algorithm].private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    public = keys[algorithm].public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
    signer = create_agent_card_signer(private, {"alg": algorithm, "kid": "py", "typ": "JOSE", "jku": None})
    return {"card": MessageToDict(signer(card)), "key": public.decode()}


def verify(card: AgentCard, keys: PyJWKSet) -> bool:
    try:
        create_signature_verifier(lambda kid, _: keys[kid or ""], ["ES256"])(card)
    except SignatureVerificationError:
        return False
    return True


if __name__ == "__main__":
    verb, text, last = sys.argv[1:]
    given = Parse(text, AgentCard(), ignore_unknown_fields=True)
    print(json.dumps(sign(given, last) if verb == "sign" else verify(given, PyJWKSet.from_json(last))))
