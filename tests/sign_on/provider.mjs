// A real OpenID Connect provider on loopback: node provider.mjs PORT REDIRECT_URI
// Its login page takes any password. Whoever logs in as `name+a+b` is the subject `name`, in the groups a and b.
import Provider from "oidc-provider";

const [port, redirectUri] = process.argv.slice(2);
const groups = new Map();

const provider = new Provider(`http://127.0.0.1:${port}`, {
  clients: [{ client_id: "kaireon", client_secret: "a secret", redirect_uris: [redirectUri] }],
  pkce: { required: () => true },
  claims: { email: ["email", "email_verified"], profile: ["preferred_username"], groups: ["groups"] },
  features: { devInteractions: { enabled: false } },
  findAccount: (_, sub) => ({
    accountId: sub,
    claims: () => ({ sub, email: `${sub}@example.com`, email_verified: true, groups: groups.get(sub) }),
  }),
});

// The package's own login page loads a font from the internet.
provider.use(async (context, next) => {
  if (!context.path.startsWith("/interaction/")) return next();
  if (!context.query.login) {
    context.body = '<!doctype html><link rel="icon" href="data:,"><form><input name="login"></form>';
    return;
  }
  const [accountId, ...theirs] = context.query.login.split("+");
  groups.set(accountId, theirs);
  const { params } = await provider.interactionDetails(context.req, context.res);
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  const result = { login: { accountId }, consent: { grantId: await grant.save() } };
  context.redirect(await provider.interactionResult(context.req, context.res, result));
});

provider.listen(port, "127.0.0.1", () => console.log("ready"));
