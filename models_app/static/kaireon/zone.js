// Tells the server the browser's time zone. The login page does it too, so the first page after it is right.

const { timeZone } = Intl.DateTimeFormat().resolvedOptions();
const secure = location.protocol === "https:" ? "; secure" : "";
document.cookie = `kaireon_zone=${timeZone}; path=/; max-age=31536000; samesite=lax${secure}`;
