// `sign CARD ALGORITHM` prints the signed card and the public key. `verify CARD JWKS` prints whether it holds.
import { createPublicKey, generateKeyPairSync } from "node:crypto";
import { AgentCard, generateAgentCardSignature, verifyAgentCardSignature } from "@a2a-js/sdk";

const [verb, text, last] = process.argv.slice(2);
const card = JSON.parse(text);
console.debug = () => {};

if (verb === "sign") {
  const kinds = { ES256: ["ec", { namedCurve: "P-256" }], RS256: ["rsa", { modulusLength: 2048 }], EdDSA: ["ed25519"] };
  const { publicKey, privateKey } = generateKeyPairSync(...kinds[last]);
  const signed = await generateAgentCardSignature(privateKey, { alg: last, kid: "js", typ: "JOSE" })(AgentCard.fromJSON(card));
  const key = JSON.stringify({ ...publicKey.export({ format: "jwk" }), kid: "js" });
  // The SDK's own server sends the card in its internal shape.
  console.log(JSON.stringify({ card: AgentCard.toJSON(signed), served: signed, key }));
} else {
  const find = async (kid) => createPublicKey({ key: JSON.parse(last).keys.find((key) => key.kid === kid), format: "jwk" });
  console.log(await verifyAgentCardSignature(find)(card).then(() => "true", () => "false"));
}
