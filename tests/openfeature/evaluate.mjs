// Evaluates flags with OpenFeature's JavaScript server provider: node evaluate.mjs URL CASES
import { OFREPProvider } from "@openfeature/ofrep-provider";
import { OpenFeature } from "@openfeature/server-sdk";

const [baseUrl, cases] = process.argv.slice(2);
const results = [];
for (const { key, kind, flag, fallback, context } of JSON.parse(cases)) {
  await OpenFeature.setProviderAndWait(new OFREPProvider({ baseUrl, headers: [["X-API-Key", key]] }));
  const details = await OpenFeature.getClient()[`get${kind}Details`](flag, fallback, context);
  const { value, variant = null, errorCode = null, flagMetadata: metadata } = details;
  results.push({ value, variant, errorCode, metadata });
}
await OpenFeature.close();
console.log(JSON.stringify(results));
