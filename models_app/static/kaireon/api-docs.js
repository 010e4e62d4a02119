// The API's docs. A call carries no cookie, so that only the key that was entered can make it work.

const domNode = document.getElementById("swagger-ui");

SwaggerUIBundle({
  domNode,
  url: domNode.dataset.schema,
  deepLinking: true,
  validatorUrl: null,
  requestInterceptor: (request) => Object.assign(request, request.loadSpec ? {} : { credentials: "omit" }),
});
